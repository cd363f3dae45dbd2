// Lists the datasets with their current holders, using `useLocks`.

import type { Holdfast } from "holdfast-client";
import { useLocks } from "holdfast-client/react";

type Props = { holdfast: Holdfast; datasetIds: string[]; onOpen: (datasetId: string) => void };

export function Queue({ holdfast, datasetIds, onOpen }: Props) {
  const locks = useLocks(holdfast, datasetIds);
  return (
    <>
      <h1>Curation queue</h1>
      <p role="status">{locks.error ? `Offline. ${locks.error.message}` : locks.status}</p>
      <table>
        <thead>
          <tr>
            <th>Dataset</th>
            <th>Holder</th>
            <th>Batch run</th>
          </tr>
        </thead>
        <tbody>
          {datasetIds.map((id) => {
            const { status, lock } = locks.of(id);
            return (
              <tr key={id}>
                <td>
                  <button type="button" onClick={() => onOpen(id)}>
                    Open {id}
                  </button>
                </td>
                <td>{lock ? lock.lockedBy : status}</td>
                <td>{lock?.runId}</td>
              </tr>
            );
          })}
        </tbody>
      </table>
    </>
  );
}
