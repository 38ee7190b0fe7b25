import { ListChecks } from "lucide-preact";
import type { Check } from "../api/types";
import { Status } from "../ui/badges";
import { Empty, Prose } from "../ui/basics";
import { sentence } from "../ui/format";
import { SampleGrid } from "../ui/Grid";

export function Checks({ checks, step }: { checks: Check[]; step: string }) {
  if (!checks.length) {
    return (
      <Empty icon={ListChecks} title="No checks">
        Give the step an option such as <code>checks = ["unique(id)"]</code>.
      </Empty>
    );
  }
  return (
    <ul class="stack padded" aria-label="Checks">
      {checks.map(({ text, table, warns, status, failure }, at) => (
        <li key={at} class="card stack">
          <div class="row">
            <code class="spacer">{text}</code>
            <span class="muted">
              {[table !== step && table, warns && "only warns"].filter(Boolean).join(" · ")}
            </span>
            <Status status={failure && warns ? "warned" : status} />
          </div>
          {failure && (
            <p class="muted">
              <Prose text={sentence(failure.message.split("` failed: ").at(-1) ?? "")} />
            </p>
          )}
          {failure?.sample && <SampleGrid label="Failing rows" sample={failure.sample} />}
        </li>
      ))}
    </ul>
  );
}
