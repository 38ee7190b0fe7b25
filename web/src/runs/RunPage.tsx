import { Hourglass, Workflow, X } from "lucide-preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { changed, progress } from "../api/live";
import type { Progress, Run } from "../api/types";
import { here, links, parameter } from "../router";
import { DeliveryList } from "../table/Deliveries";
import { Status } from "../ui/badges";
import { Empty, Fact, Filter, Prose } from "../ui/basics";
import { count, duration, moment, sentence, short } from "../ui/format";
import { clock, useLatest, useTitle } from "../ui/hooks";
import { Await, Problems } from "../ui/Problems";
import { CancelButton } from "./CancelButton";
import { Log, useRun } from "./Log";
import { type Span, Timeline } from "./Timeline";

export function RunPage({ id }: { id: string }) {
  useTitle(`Run ${short(id)}`);
  const answer = useRun(id, parameter("step"));
  const data = useLatest(answer.data);
  return <Await answer={{ ...answer, data }}>{(run) => <Content run={run} />}</Await>;
}

/** How long the run has been going, counted on between the server's answers. */
function useElapsed(live: Progress | undefined): number | undefined {
  const heard = useMemo(() => performance.now(), [live]);
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = live ? setInterval(() => tick(performance.now()), 250) : undefined;
    return () => clearInterval(timer);
  }, [live]);
  return live?.seconds == null ? undefined : live.seconds + (performance.now() - heard) / 1000;
}

function Content({ run }: { run: Run }) {
  const isGoing = run.status === "running";
  const live = isGoing && progress.data.value?.run === run.run ? progress.data.value : undefined;
  const isAnothers = isGoing && !live;
  // Another process's run sends no event until it commits.
  useEffect(
    () => (isAnothers ? clock.subscribe(() => (changed.log.value = changed.log.peek() + 1)) : undefined),
    [isAnothers],
  );
  const elapsed = useElapsed(live);
  const steps = live?.steps ?? run.steps ?? [];
  const active = (live?.running ?? []).map(
    (step): Span => ({
      ...step,
      status: "running",
      seconds: Math.max(0, (elapsed ?? 0) - step.start_seconds),
      rows: null,
    }),
  );
  const step = parameter("step");
  const own = steps.filter(({ name }) => !step || name === step);
  const seconds = run.seconds ?? elapsed;
  return (
    <div class="page">
      <header class="stack">
        <div class="row">
          <h1>
            <a href="/runs">Runs</a> / {short(run.run)}
          </h1>
          <Status status={run.status} />
          <span class="spacer" />
          <CancelButton run={run.run} />
        </div>
        <dl class="facts">
          {run.started && <Fact name="Started">{moment(run.started)}</Fact>}
          {seconds != null && <Fact name="Time">{duration(seconds)}</Fact>}
          {run.started && (
            <Fact name="Steps">
              {live ? `${count(live.done)} of ${count(live.selected)}` : count(steps.length)}
            </Fact>
          )}
          {run.branch && <Fact name="Branch">{run.branch}</Fact>}
          {run.started && !isGoing && <Fact name="Commit">{run.commit ? short(run.commit) : "None"}</Fact>}
        </dl>
      </header>
      <div class="body stack padded">
        <Problems problems={run.errors ?? []} />
        {run.status === "queued" && <Empty icon={Hourglass} title="Waiting for the runs before it" />}
        {steps.length + active.length > 0 && <Timeline spans={[...steps, ...active]} />}
        {step && (
          <div class="row wrap">
            <a class="chip busy chosen" href={here({ step: null })} title="Show all steps">
              {step}
              <X />
            </a>
            <span class="muted spacer">
              <Prose text={sentence(own[0]?.reasons.join("; ") ?? "")} />
            </span>
            <a class="button" href={links.step(step)}>
              <Workflow />
              Show in graph
            </a>
          </div>
        )}
        <Problems
          problems={own.flatMap(({ name, error }) =>
            error ? [{ ...error, message: `\`${name}\`: ${error.message}` }] : [],
          )}
        />
        {!!run.deliveries?.length && (
          <>
            <h2>Deliveries</h2>
            <DeliveryList deliveries={run.deliveries} />
          </>
        )}
        {run.log && (
          <>
            <div class="row">
              <h2 class="spacer">Log</h2>
              <Filter label="Filter the log" />
            </div>
            <Log run={run} withSteps search={parameter("q")} />
          </>
        )}
        <Problems problems={own.flatMap(({ warnings }) => warnings)} warns />
      </div>
    </div>
  );
}
