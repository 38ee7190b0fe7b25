import { ChevronLeft, ChevronRight, ChevronsLeft, ChevronsRight } from "lucide-preact";
import { path, withQuery } from "../api/client";
import { changed } from "../api/live";
import { type Loaded, useApi } from "../api/resource";
import type { Page } from "../api/types";
import { go, here, parameter } from "../router";
import { IconButton } from "../ui/basics";
import { count } from "../ui/format";
import { Grid } from "../ui/Grid";
import { useKeys, useLatest } from "../ui/hooks";
import { Await } from "../ui/Problems";

const PAGE_ROWS = 100;

function wanted() {
  const offset = Math.min(Math.max(0, Math.trunc(Number(parameter("offset"))) || 0), Number.MAX_SAFE_INTEGER);
  return { offset, sort: parameter("sort"), descending: !!parameter("descending") };
}

/** The page that the address asks for. */
export function useRows(table: string | null, at: string | null): Loaded<Page> {
  const route = table && withQuery(path`/tables/${table}/rows`, { at, rows: PAGE_ROWS, ...wanted() });
  return useApi<Page>(route, changed.tables);
}

export function Rows({ answer }: { answer: Loaded<Page> }) {
  const { offset, sort, descending } = wanted();
  const data = useLatest(answer.data && { ...answer.data, offset });
  // Up, then down, then as stored.
  const link = (column: string) =>
    here({
      sort: (column !== sort || !descending) && column,
      descending: column === sort && !descending,
      offset: null,
    });
  return (
    <Await answer={{ ...answer, data }}>
      {(page) => (
        <>
          <div class={answer.data ? "body" : "body loading"}>
            <Grid
              key={page.offset}
              label="Rows"
              columns={page.columns}
              rows={page.rows}
              first={page.offset + 1}
              sort={{ column: sort, isDescending: descending, link }}
            />
          </div>
          <Pager page={page} offset={page.offset} />
        </>
      )}
    </Await>
  );
}

function Pager({ page: { total, rows, truncated }, offset }: { page: Page; offset: number }) {
  // The server's limits may make a page shorter than was asked for.
  const length = truncated ? Math.max(rows.length, 1) : PAGE_ROWS;
  const last = Math.max(0, Math.ceil(total / length) - 1) * length;
  const turnTo = (offset: number) => go(here({ offset: Math.min(Math.max(offset, 0), total - 1) }));
  const [isFirst, isLast] = [offset === 0, offset + length >= total];
  useKeys({ "[": () => isFirst || turnTo(offset - length), "]": () => isLast || turnTo(offset + length) });
  return (
    <footer class="row">
      <span class="spacer muted" role="status">
        {rows.length ? `Rows ${count(offset + 1)} to ${count(offset + rows.length)}` : "No rows here,"} of{" "}
        {count(total)}
      </span>
      <input
        type="number"
        min={1}
        max={total}
        placeholder="Go to row"
        aria-label="Go to row"
        onChange={(event) => event.currentTarget.value && turnTo(event.currentTarget.valueAsNumber - 1)}
      />
      <div class="joined">
        <IconButton icon={ChevronsLeft} label="First page" disabled={isFirst} onClick={() => turnTo(0)} />
        <IconButton
          icon={ChevronLeft}
          label="Previous page"
          disabled={isFirst}
          onClick={() => turnTo(offset - length)}
        />
        <IconButton
          icon={ChevronRight}
          label="Next page"
          disabled={isLast}
          onClick={() => turnTo(offset + length)}
        />
        <IconButton icon={ChevronsRight} label="Last page" disabled={isLast} onClick={() => turnTo(last)} />
      </div>
    </footer>
  );
}
