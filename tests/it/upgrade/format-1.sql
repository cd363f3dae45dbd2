-- What pg_dump gave, less the stripes, after calls to the API of commit 242cad3. Never edit it.
-- Its checksums also prove that no released migration has changed.
TRUNCATE holdfast.migration;
INSERT INTO holdfast.curation_lock (dataset_id, locked_at, last_active_at, expires_at, locked_by, stolen_from, stolen_at, run_id, agent_name) VALUES
	(1, '2027-01-02 16:14:23.792+00', '2027-01-02 16:14:23.792+00', '2027-01-02 18:14:23.792+00', 'alice', NULL, NULL, NULL, NULL),
	(2, '2027-01-02 16:14:23.803+00', '2027-01-02 16:14:23.803+00', '2027-01-02 16:44:23.803+00', 'bob', 'alice', '2027-01-02 16:14:23.803+00', NULL, NULL),
	(3, '2027-01-02 16:14:23.812+00', '2027-01-02 16:14:23.812+00', '2027-01-02 16:44:23.812+00', 'alice', NULL, NULL, 'nightly', 'tagger'),
	(4, '2027-01-02 16:14:23.812+00', '2027-01-02 16:14:23.812+00', '2027-01-02 16:44:23.812+00', 'alice', NULL, NULL, 'nightly', 'tagger');
INSERT INTO holdfast.feature_lock (expires_at, fencing_token, exclusive, feature_id, holder, type, token_name, process) VALUES
	('2027-01-02 16:44:23.824+00', 1, true, 'well-7', '\x48a40f7924fc5386e9ee3860bce74961', 'featureData', 'importer', 'job-1'),
	('2027-01-02 16:44:23.824+00', 1, true, 'well-7', '\x48a40f7924fc5386e9ee3860bce74961', 'observationModification', 'importer', 'job-1'),
	('2027-01-02 16:44:23.824+00', 1, true, 'well-7', '\x48a40f7924fc5386e9ee3860bce74961', 'observationDeletion', 'importer', 'job-1'),
	('2027-01-02 16:44:23.824+00', 1, true, 'well-7', '\x48a40f7924fc5386e9ee3860bce74961', 'observationCreation', 'importer', 'job-1'),
	('2027-01-02 16:44:23.824+00', 1, false, 'well-3', '\x48a40f7924fc5386e9ee3860bce74961', 'featureData', 'importer', 'job-1');
INSERT INTO holdfast.feature_reader (reader, feature_id) VALUES
	('carol', 'well-7'),
	('dave', '');
INSERT INTO holdfast.migration (version, description, installed_on, success, checksum, execution_time) VALUES
	(1, 'foundation', '2027-01-02 16:14:23.127478+00', true, '\xe25225f3b78689a36d69b4d1ba72f83b7935c63d957b00f0bf052d11446e585b6302ffe1b1a65ac9412835c9cfa05e00', 1680516),
	(2, 'tokens', '2027-01-02 16:14:23.127478+00', true, '\x29c0d82df28a59b9ea70cd39b00c3cd38f097ce8dedddb8168bde0b2f2258eece047290ea2d77e254e7b20e9ddd8d81b', 3618703),
	(3, 'curation table', '2027-01-02 16:14:23.127478+00', true, '\x0922bdf63739cffb89ebe553c5d4943c54d9e80b303ebfd5c1bc355e6dee9a20395c25bc7e1fa2551060394ac7156bf3', 2722436),
	(4, 'curation reads', '2027-01-02 16:14:23.127478+00', true, '\x42b1029cceeec516c27996f2f871cec8badafc5ce83ac6a7f45d6a1a8729aa6a61de4078f87852dbc19c64b6380c241f', 750715),
	(5, 'curation writes', '2027-01-02 16:14:23.127478+00', true, '\x23f1e40c8f6916574edf863961812ebb84363a302b707e80bbde2422038e7ad037d712e7bf32f9b37bbf9a2c52050f66', 1914654),
	(6, 'feature tables', '2027-01-02 16:14:23.127478+00', true, '\xd2ace166660da71b56b6fb65152d1feaa8a66e31f305e9a06c0625e1481860e2cdba6b3edc0546eb7b36c04710c07ad8', 72411689),
	(7, 'feature reads', '2027-01-02 16:14:23.127478+00', true, '\xb617b45bb4da427068a1857c8bff7f1b682c92d0f5111150c0a7cad290d7aa4acdd1c2b18905c2e67ceb47809cd2f937', 2213783),
	(8, 'feature waiting', '2027-01-02 16:14:23.127478+00', true, '\x63ac19782b53832654c61407f6533928c630e52b921c0a267097953786973077b896bc4445fafb7d99e5487c28dee798', 1144583),
	(9, 'feature conflicts', '2027-01-02 16:14:23.127478+00', true, '\xcd46e2a0d42e79adfd3599d3caa9c2560a8b52e0b4aa3b008fad9f95172e3de1d409f2eb8db2da1c4015fce6a126ade9', 1096662),
	(10, 'feature grants', '2027-01-02 16:14:23.127478+00', true, '\xe8799cd241ac5edfa905dfa61d6aa27119940ba1f49a5529cafa34085dd62d7e6dab65916a17b96a030576b59aa99fa5', 905595),
	(11, 'feature writes', '2027-01-02 16:14:23.127478+00', true, '\xe88ed25af6f54c6f9cf8b4189c09d36975696f231756689658ada34d1a78c896dc0faa725d4cc88005bda3127c926831', 2788179),
	(12, 'feature guard', '2027-01-02 16:14:23.127478+00', true, '\x33078343c48392c0cd6f92e6b446545b67df33a4106c2c4e75b8dc1524e2a0ac6ff627b42b9085fb579828ce3d8159c2', 860781),
	(13, 'feature readers', '2027-01-02 16:14:23.127478+00', true, '\x7bb9ee1f94a42f86b4ddcb2684cb1db1a2eb30aefc2f4669184f291c12d7f7b4e5265b70988d447b562983e9ec49c028', 2729409);
INSERT INTO holdfast.token (id, name, role, created_at, secret_hash) OVERRIDING SYSTEM VALUE VALUES
	(1, 'tagger', 'agent', '2027-01-02 16:14:23.356+00', '\xd0d6a6f9d0efbb362368c3edcff80b24b9e7c61ecec3dd69a6688375fb5c7669'),
	(2, 'importer', 'application', '2027-01-02 16:14:23.459+00', '\xa0cb91593f467f39ca2582e1b8b13e2838cafea13b6387a0a84c4aa4b2b7cae2'),
	(3, 'carol', 'viewer', '2027-01-02 16:14:23.566+00', '\x53c2773c09999b8601ffec0598967186a5101d7ce6f61303ef1cacdcd4a1afac');
SELECT pg_catalog.setval('holdfast.fencing_token', 1, true);
SELECT pg_catalog.setval('holdfast.token_id_seq', 4, true);

-- As if it had been written just now.
CREATE TEMP TABLE age AS SELECT holdfast.clock() - min(locked_at) AS age FROM holdfast.curation_lock;
UPDATE holdfast.feature_lock SET expires_at = expires_at + age FROM age;
UPDATE holdfast.curation_lock
SET locked_at = locked_at + age, last_active_at = last_active_at + age,
    expires_at = expires_at + age, stolen_at = stolen_at + age
FROM age;
