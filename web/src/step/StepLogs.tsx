import { ScrollText } from "lucide-preact";
import { recent } from "../api/live";
import type { StepDetail } from "../api/types";
import { go, here, links, parameter } from "../router";
import { Log, useRun } from "../runs/Log";
import { lookOf, Status } from "../ui/badges";
import { Empty, Prose } from "../ui/basics";
import { counted, duration, moment, sentence, short } from "../ui/format";
import { Await, Problems } from "../ui/Problems";

/** What the step printed in one run: by default the present one, or the last that executed it. */
export function StepLogs({ detail: { name, attempts } }: { detail: StepDetail }) {
  const live = recent.value;
  const report = live?.steps.find((step) => step.name === name);
  const isLive = report || live?.running.some((step) => step.name === name);
  const present = isLive && live?.run && !attempts.some(({ run }) => run === live.run) ? live.run : undefined;
  const executed = attempts.find(({ status, reused, error }) => error || (status !== "blocked" && !reused));
  const run = parameter("run") ?? present ?? (executed ?? attempts[0])?.run ?? null;
  const answer = useRun(run, name);
  if (!run) return <Empty icon={ScrollText} title="This step has not run yet" />;
  const shown = run === present ? report : attempts.find((attempt) => attempt.run === run);
  return (
    <div class="stack padded">
      <div class="row">
        <select
          aria-label="Run"
          value={run}
          onChange={(event) => go(here({ run: event.currentTarget.value }))}
        >
          {present && <option value={present}>Now</option>}
          {attempts.map((attempt) => (
            <option key={attempt.run} value={attempt.run}>
              {moment(attempt.started)} · {lookOf(attempt.status).label}
            </option>
          ))}
        </select>
        <span class="spacer" />
        <a href={links.run(run)}>Run {short(run)}</a>
      </div>
      <div class="row wrap muted">
        {(shown || run === present) && <Status status={shown?.status ?? "running"} />}
        {shown && (
          <span>
            {[
              duration(shown.seconds),
              shown.rows !== null && counted(shown.rows, "row"),
              shown.reused && "from an earlier result",
            ]
              .filter(Boolean)
              .join(" · ")}
            {shown.reasons.length > 0 && <Prose text={` · ${sentence(shown.reasons.join("; "))}`} />}
          </span>
        )}
      </div>
      {shown?.error && <Problems problems={[shown.error]} />}
      <Await answer={answer}>{(run) => <Log run={run} />}</Await>
    </div>
  );
}
