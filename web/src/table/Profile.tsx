// What each column holds. Columns are profiled a few at a time, as they scroll into view.

import { Info } from "lucide-preact";
import { useRef, useState } from "preact/hooks";
import { path, withQuery } from "../api/client";
import { changed } from "../api/live";
import { useApi } from "../api/resource";
import type { Profile as Answer, Column, ColumnProfile, TableDetail } from "../api/types";
import { Fact } from "../ui/basics";
import { count, counted, percent } from "../ui/format";
import { Value } from "../ui/Grid";
import { useWasSeen } from "../ui/hooks";
import { Problems } from "../ui/Problems";

const AT_ONCE = 12;

export function Profile({ table: { name, columns }, at }: { table: TableDetail; at: string | null }) {
  const starts = columns.flatMap((_, position) => (position % AT_ONCE ? [] : [position]));
  return (
    <div class="body stack padded">
      {starts.map((start) => (
        <Batch
          key={start}
          table={name}
          at={at}
          columns={columns.slice(start, start + AT_ONCE)}
          isFirst={!start}
        />
      ))}
    </div>
  );
}

type BatchProps = { table: string; at: string | null; columns: Column[]; isFirst: boolean };

function Batch({ table, at, columns, isFirst }: BatchProps) {
  const box = useRef<HTMLDivElement>(null);
  const route = withQuery(path`/tables/${table}/profile`, {
    at,
    column: columns.map((column) => column.name),
  });
  const { data, problems } = useApi<Answer>(useWasSeen(box) ? route : null, changed.tables);
  return (
    <>
      {isFirst && data && data.examined < data.rows && (
        <p class="notice busy">
          <Info />
          These figures are from a sample: {count(data.examined)} of {count(data.rows)} rows, in stretches
          spread over the table.
        </p>
      )}
      <Problems problems={problems ?? []} />
      <div class="profiles" ref={box}>
        {columns.map((column, position) => (
          <section key={column.name} class="card stack" aria-label={column.name}>
            <h2 class="row">
              <span class="spacer">{column.name}</span>
              <small class="id" title={column.type}>
                {column.type}
              </small>
            </h2>
            {data?.columns[position] && <Figures profile={data.columns[position]} rows={data.examined} />}
          </section>
        ))}
      </div>
    </>
  );
}

function Figures({ profile, rows }: { profile: ColumnProfile; rows: number }) {
  const { nulls, distinct, min, max, mean, not_finite, histogram, commonest } = profile;
  const areAllDifferent = commonest[0]?.count === 1 && distinct > commonest.length;
  return (
    <>
      {histogram.length > 0 && <Histogram bins={histogram} />}
      {areAllDifferent && <p class="empty">No value is repeated</p>}
      {commonest.length > 0 && !areAllDifferent && (
        <ul class="commonest" aria-label="Commonest values">
          {commonest.map(({ value, count: times }, at) => (
            <li key={at} style={{ "--share": `${(100 * times) / (commonest[0]?.count ?? 1)}%` }}>
              <span title={value ?? ""}>
                <Value cell={value} />
              </span>
              <span>{count(times)}</span>
            </li>
          ))}
        </ul>
      )}
      <dl class="facts">
        <Fact name="Nulls">{nulls ? `${count(nulls)} (${percent(nulls, rows)})` : "None"}</Fact>
        <Fact name="Distinct">{count(distinct)}</Fact>
        {not_finite > 0 && <Fact name="Not finite">{count(not_finite)}</Fact>}
        {mean !== null && <Fact name="Mean">~{Number(mean.toPrecision(6))}</Fact>}
        {min !== null && (
          <Fact name="Least">
            <Value cell={min} />
          </Fact>
        )}
        {max !== null && (
          <Fact name="Greatest">
            <Value cell={max} />
          </Fact>
        )}
      </dl>
    </>
  );
}

function Histogram({ bins }: { bins: ColumnProfile["histogram"] }) {
  const [pointed, point] = useState<number | null>(null);
  const most = Math.max(...bins.map((bin) => bin.count));
  const words = bins.map(
    ({ min, max, count }) =>
      count > 0 && `${min === max ? min : `${min} to ${max}`}: ${counted(count, "row")}`,
  );
  const reading = pointed !== null && words[pointed];
  return (
    <figure class="histogram">
      <div
        role="img"
        aria-label={`Histogram. ${words.filter(Boolean).join("; ")}`}
        onPointerLeave={() => point(null)}
      >
        {bins.map((bin, at) => (
          <span key={at} onPointerEnter={() => point(at)}>
            {bin.count > 0 && <span style={{ height: `${(100 * bin.count) / most}%` }} />}
          </span>
        ))}
      </div>
      <figcaption>
        <span>{reading || bins[0]?.min}</span>
        {!reading && <span>{bins.at(-1)?.max}</span>}
      </figcaption>
    </figure>
  );
}
