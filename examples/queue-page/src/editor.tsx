// Holds one dataset with `useHold`, and allows editing only while it is held. Saving a draft
// counts as activity, which restarts the idle timeout.

import type { Holdfast, HoldState } from "holdfast-client";
import { useHold } from "holdfast-client/react";

type Props = {
  holdfast: Holdfast;
  datasetId: string;
  idleTimeoutSeconds?: number;
  onClose: () => void;
};

export function Editor({ holdfast, datasetId, idleTimeoutSeconds, onClose }: Props) {
  const hold = useHold(holdfast, datasetId, { idleTimeoutSeconds });
  const draftKey = `draft ${datasetId}`;

  function saveDraft(notes: string) {
    // Replace this with a request to your own backend.
    sessionStorage.setItem(draftKey, notes);
    hold.touch();
  }

  return (
    <>
      <h1>Dataset {datasetId}</h1>
      <p role="status">{describeHold(hold)}</p>
      <textarea
        aria-label="Notes"
        rows={8}
        readOnly={hold.status !== "held"}
        defaultValue={sessionStorage.getItem(draftKey) ?? ""}
        onChange={(event) => saveDraft(event.target.value)}
      />
      {(hold.status === "waiting" || hold.status === "lost") && (
        <button type="button" onClick={hold.takeOver}>
          Take it
        </button>
      )}
      <button type="button" onClick={onClose}>
        Back to the queue
      </button>
    </>
  );
}

function describeHold(hold: HoldState) {
  switch (hold.status) {
    case "held":
      return hold.lock.runId ? "Yours. Your batch job holds it too." : "Yours.";
    case "waiting":
      return `${hold.lock.lockedBy} has it.`;
    case "lost":
      if (hold.reason === "taken") return `${hold.by} took it.`;
      return hold.reason === "lapsed" ? "Your lock expired." : "Your lock was force-released.";
    case "idle":
      return "Released while you were away. Click or type to continue.";
    case "released":
      return "Closed.";
    default:
      return hold.error?.message ?? "Checking…";
  }
}
