import { Square } from "lucide-preact";
import { cancelRun } from "../api/actions";
import { health } from "../api/live";

/** Only for a run of this server that is queued or under way. */
export function CancelButton({ run }: { run: string }) {
  const { running, queued = [] } = health.data.value ?? {};
  if (run !== running && !queued.includes(run)) return null;
  return (
    <button type="button" class="button bad" onClick={() => cancelRun(run)}>
      <Square />
      Cancel
    </button>
  );
}
