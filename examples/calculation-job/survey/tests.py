"""The test runner starts a real holdfast on the test database, and releases locks between tests."""

from io import StringIO

import holdfast
from django.core.management import CommandError, call_command
from django.db import connection
from django.test import TestCase, TransactionTestCase
from django.utils import timezone
from holdfast.testing import get_service

from .models import Observation, Well


def lock_well(code):
    """Locks a well as another process, for the rest of the test. Returns the lock's expiry."""
    locks = get_service().client.acquire_feature_locks("other", holdfast.shared(f"well/{code}"))
    return locks[0].expires_at


def get_value(code):
    return Observation.objects.get(well__code=code).value


class EditTests(TestCase):
    fixtures = ("wells",)

    def test_edit_is_saved_while_another_well_is_locked(self):
        lock_well("south")
        self.client.post("/observations/1/", {"value": 5})
        self.assertEqual(get_value("north"), 5)

    def test_refused_edit_says_why_and_until_when(self):
        expiry = lock_well("north")
        response = self.client.post("/observations/1/", {"value": 5})
        expected = f"observations of well north. Its lock lasts until {expiry:%H:%M:%S} UTC"
        self.assertContains(response, expected, status_code=409)
        self.assertEqual(get_value("north"), 1)

    def test_lock_blocks_approval_but_not_last_seen(self):
        well = Well.objects.get(code="north")
        lock_well("north")
        well.last_seen = timezone.now()
        well.save()
        well.approved = True
        with (
            self.assertRaises(holdfast.WriteBlocked) as caught,
            holdfast.translate_database_errors(),
        ):
            well.save()
        self.assertEqual(caught.exception.operation, "approveFeature")


# Not a TestCase, which never commits: the guard checks a job's locks again at commit.
class CalculateTests(TransactionTestCase):
    fixtures = ("wells",)

    def test_replaces_target_with_mean(self):
        call_command("calculate", "mean", "north", "south", stdout=StringIO())
        self.assertEqual(get_value("mean"), 2)

    def test_fails_while_target_is_locked(self):
        lock_well("mean")
        with self.assertRaisesMessage(CommandError, "could not acquire the locks"):
            call_command("calculate", "mean", "north", "south", wait=0)
        self.assertEqual(get_value("mean"), 99)

    def test_commits_nothing_if_a_lock_is_lost_before_commit(self):
        def lose_lock_after_insert(execute, sql, *arguments):
            execute(sql, *arguments)
            if sql.startswith("INSERT"):
                get_service().lose_feature_locks("well/north")

        stderr = StringIO()
        with connection.execute_wrapper(lose_lock_after_insert), self.assertRaises(CommandError):
            call_command("calculate", "mean", "north", "south", stderr=stderr)
        self.assertRegex(stderr.getvalue(), "attempt 3 of 3 failed: fencing token .*well/north")
        self.assertEqual(get_value("mean"), 99)
