// A table's versions, and the difference between any two.

import { Equal, GitCompare } from "lucide-preact";
import { path, withQuery } from "../api/client";
import { changed } from "../api/live";
import { useApi } from "../api/resource";
import type { Diff, Version } from "../api/types";
import { go, here, links, parameter } from "../router";
import { Empty, List } from "../ui/basics";
import { count, moment, short } from "../ui/format";
import { SampleGrid } from "../ui/Grid";
import { useLatest } from "../ui/hooks";
import { Await } from "../ui/Problems";

const PAGE = 100;
const DIFFERING_ROWS = 200;
const CHANGES: Record<string, string> = { create: "Created", append: "Appended", rewrite: "Rewritten" };

export function Versions({ table }: { table: string }) {
  const limit = Math.trunc(Math.abs(Number(parameter("limit")))) || PAGE;
  const answer = useApi<{ versions: Version[] }>(
    withQuery(path`/tables/${table}/versions`, { limit }),
    changed.tables,
  );
  return (
    <Await answer={{ ...answer, data: useLatest(answer.data) }}>
      {({ versions }) => {
        const sides = {
          from: parameter("from") ?? versions[1]?.commit,
          to: parameter("to") ?? versions[0]?.commit,
        };
        return (
          <div class="body split">
            <div>
              <List label="Versions" headings={["From", "To", "Commit", "Published", "Change", "#Rows"]}>
                {versions.map((version) => (
                  <Row key={version.commit} version={version} sides={sides} />
                ))}
              </List>
              {versions.length === limit && (
                <p class="padded">
                  <a class="button" href={here({ limit: limit * 2 })}>
                    Show older versions
                  </a>
                </p>
              )}
            </div>
            <section aria-label="Difference">
              {sides.from && sides.to ? (
                <Difference table={table} from={sides.from} to={sides.to} />
              ) : (
                <Empty icon={GitCompare} title="There is one version, and so nothing to compare" />
              )}
            </section>
          </div>
        );
      }}
    </Await>
  );
}

type Sides = Record<"from" | "to", string | undefined>;

function Row({ version: { table, commit, time, change, rows }, sides }: { version: Version; sides: Sides }) {
  return (
    <tr>
      {(["from", "to"] as const).map((side) => (
        <td key={side}>
          <input
            type="radio"
            name={side}
            aria-label={`Compare ${side} ${short(commit)}`}
            checked={sides[side] === commit}
            disabled={rows === null}
            onChange={() => go(here({ ...sides, [side]: commit }))}
          />
        </td>
      ))}
      <td>
        <a class="id" href={links.run(commit)} title="The run that made it">
          {short(commit)}
        </a>
      </td>
      <td>{moment(time)}</td>
      <td>{CHANGES[change] ?? change}</td>
      <td class="number">
        {rows === null ? (
          <span class="muted">removed by gc</span>
        ) : (
          <a href={links.table(table, { at: commit })} title="Show these rows">
            {count(rows)}
          </a>
        )}
      </td>
    </tr>
  );
}

function Difference({ table, from, to }: { table: string; from: string; to: string }) {
  const answer = useApi<{ tables: Diff[] }>(
    withQuery(path`/tables/${table}/diff`, { from, to, rows: DIFFERING_ROWS }),
  );
  return (
    <Await answer={answer}>
      {({ tables: [diff] }) =>
        !diff || diff.added + diff.removed + diff.changed + diff.columns.length === 0 ? (
          <Empty icon={Equal} title="These versions are equal" />
        ) : (
          <div class="stack padded">
            <div class="row wrap">
              <h2 class="id">
                {short(from)} → {short(to)}
              </h2>
              <span class="chip good">{count(diff.added)} added</span>
              <span class="chip bad">{count(diff.removed)} removed</span>
              {(diff.key.length > 0 || diff.changed > 0) && (
                <span class="chip warn">{count(diff.changed)} changed</span>
              )}
              <span class="muted">{diff.key.length > 0 && `Rows are matched by ${diff.key.join(", ")}`}</span>
            </div>
            {diff.columns.map(({ name, from, to }) => (
              <p key={name}>
                Column <code>{name}</code>{" "}
                {!from ? `was added, as ${to}` : !to ? "was removed" : `changed from ${from} to ${to}`}
              </p>
            ))}
            {diff.sample.rows.length > 0 && (
              <SampleGrid
                label="Differing rows"
                sample={diff.sample}
                rowClass={([mark]) => (mark?.startsWith("+") ? "good" : "bad")}
              />
            )}
            {diff.sample.rows.length === DIFFERING_ROWS && (
              <p class="muted">The first {DIFFERING_ROWS} are shown.</p>
            )}
          </div>
        )
      }
    </Await>
  );
}
