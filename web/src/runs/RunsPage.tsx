import { History } from "lucide-preact";
import { changed, health, running } from "../api/live";
import { useApi } from "../api/resource";
import type { Run } from "../api/types";
import { here, links, parameter } from "../router";
import { lookOf, Status } from "../ui/badges";
import { Ago, Empty, Filter, List, matches } from "../ui/basics";
import { count, duration, moment, short } from "../ui/format";
import { clock, useLatest, useTitle } from "../ui/hooks";
import { Await } from "../ui/Problems";
import { CancelButton } from "./CancelButton";

const PAGE = 50;
const MOST = 1000;

export function RunsPage() {
  useTitle("Runs");
  const limit = Math.min(Math.trunc(Math.abs(Number(parameter("limit")))) || PAGE, MOST);
  // Another process's run sends no event until it commits.
  const answer = useApi<{ runs: Run[] }>(`/runs?limit=${limit}`, changed.runs, clock);
  const data = useLatest(answer.data);
  const queued = (health.data.value?.queued ?? [])
    .toReversed()
    .map((run): Run => ({ run, status: "queued" }));
  const text = ({ run, commit, status, steps = [] }: Run) =>
    [run, commit, lookOf(status).label, ...steps.map((step) => step.name)].join(" ");
  return (
    <div class="page">
      <header class="row">
        <h1>Runs</h1>
        <Filter label="Filter by step, status or id" />
      </header>
      <div class="body">
        <Await answer={{ ...answer, data }}>
          {({ runs }) => {
            const all = [...queued.filter(({ run }) => !runs.some((other) => other.run === run)), ...runs];
            const shown = all.filter((run) => matches(text(run), parameter("q")));
            return (
              <>
                <List label="Runs" headings={["Run", "Status", "Steps", "Commit", "Started", "#Took", ""]}>
                  {shown.map((run) => (
                    <Row key={run.run} run={run} />
                  ))}
                </List>
                {!shown.length && (
                  <Empty icon={History} title={all.length ? "No run matches" : "No runs yet"} />
                )}
                {runs.length === limit && limit < MOST && (
                  <p class="padded">
                    <a class="button" href={here({ limit: limit * 2 })}>
                      Show older runs
                    </a>
                  </p>
                )}
              </>
            );
          }}
        </Await>
      </div>
    </div>
  );
}

function Row({
  run: { run, status, branch, started, commit, seconds, steps = [], deliveries = [] },
}: {
  run: Run;
}) {
  const live = running.value?.run === run ? running.value : undefined;
  const named = steps.toSorted((a, b) => Number(!!b.error) - Number(!!a.error)).slice(0, 3);
  return (
    <tr>
      <td>
        <a class="id" href={links.run(run)}>
          {short(run)}
        </a>
        {branch && branch !== "main" && <span class="count">{branch}</span>}
      </td>
      <td>
        <Status status={status} />
      </td>
      <td class="grow">
        <div class="row wrap">
          {named.map(({ name, status }) => (
            <a
              key={name}
              class={`tag ${lookOf(status).tone}`}
              title={lookOf(status).label}
              href={links.run(run, { step: name })}
            >
              {name}
            </a>
          ))}
          <span class="muted">
            {live && `${count(live.done)} of ${count(live.selected)} done`}
            {steps.length > named.length && `and ${count(steps.length - named.length)} more`}
            {!steps.length &&
              (deliveries.length ? "Deliveries only" : status === "succeeded" && "No step had to run")}
          </span>
        </div>
      </td>
      <td class="id muted">{commit && short(commit)}</td>
      <td>
        {started && (
          <>
            {moment(started)}{" "}
            <span class="muted">
              <Ago time={started} />
            </span>
          </>
        )}
      </td>
      <td class="number">{seconds != null && duration(seconds)}</td>
      <td>
        <CancelButton run={run} />
      </td>
    </tr>
  );
}
