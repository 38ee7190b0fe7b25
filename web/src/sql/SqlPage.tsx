// A box for one read-only query. The address holds the query that was run.

import { signal } from "@preact/signals";
import { Download, History, Play, Square, SquareTerminal, Table2, X } from "lucide-preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { attempt } from "../api/actions";
import { call, request } from "../api/client";
import { graph } from "../api/live";
import { useLoaded } from "../api/resource";
import type { QueryResult } from "../api/types";
import { go, here, parameter } from "../router";
import { Empty, matches } from "../ui/basics";
import { Highlighted } from "../ui/Code";
import { counted, duration, inSql, short } from "../ui/format";
import { Grid } from "../ui/Grid";
import { useTitle } from "../ui/hooks";
import { Await } from "../ui/Problems";

const SHOWN_ROWS = 500;

/** Outlasts the view, so that a look at a table loses no typing. */
const draft = signal("");

async function download(sql: string, at: string | null) {
  const blob = await attempt(
    request("/query/csv", { body: { sql, at } }).then((response) => response.blob()),
  );
  if (!blob) return;
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(blob),
    download: "query.csv",
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function SqlPage() {
  useTitle("SQL");
  const [sql, at] = [parameter("q"), parameter("at")];
  const [turn, setTurn] = useState(0);
  const [isExporting, setExporting] = useState(false);
  const editor = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    draft.value = sql ?? draft.peek();
  }, [sql]);
  useLayoutEffect(() => editor.current?.focus(), []);
  const answer = useLoaded(sql && JSON.stringify([sql, at, turn]), async (signal) => {
    const started = performance.now();
    const result = await call<QueryResult>("/query", { body: { sql, at, rows: SHOWN_ROWS }, signal });
    return { ...result, seconds: (performance.now() - started) / 1000 };
  });
  const isBlank = !draft.value.trim();
  const run = () => {
    if (isBlank) return;
    go(here({ q: draft.value }), { replace: draft.value === sql });
    setTurn(turn + 1);
  };
  const press = (event: KeyboardEvent) => {
    if (event.key === "Escape") editor.current?.blur();
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    run();
  };
  const insert = (table: string) => {
    const field = editor.current;
    if (!field) return;
    field.setRangeText(
      isBlank ? `select *\nfrom ${inSql(table)}` : inSql(table),
      field.selectionStart,
      field.selectionEnd,
      "end",
    );
    draft.value = field.value;
    field.focus();
  };
  const save = async () => {
    setExporting(true);
    await download(draft.value, at);
    setExporting(false);
  };
  const result = answer.data;
  return (
    <div class="sql">
      <TableList onChoose={insert} />
      <div class="page">
        <div class="editor">
          <div>
            <pre aria-hidden="true">
              <Highlighted text={`${draft.value}\n`} language="sql" />
            </pre>
            <textarea
              ref={editor}
              aria-label="Query"
              placeholder="select * from collection.table"
              spellcheck={false}
              value={draft.value}
              onInput={(event) => (draft.value = event.currentTarget.value)}
              onKeyDown={press}
            />
          </div>
        </div>
        <div class="toolbar">
          <button type="button" class="button primary" title="Ctrl+Enter" disabled={isBlank} onClick={run}>
            <Play />
            Run query
          </button>
          {sql && !result && !answer.problems && (
            <button type="button" class="button" onClick={() => go(here({ q: null }))}>
              <Square />
              Stop
            </button>
          )}
          {at && (
            <a class="chip warn chosen" href={here({ at: null })} title="Back to the latest versions">
              <History />
              As of {short(at)}
              <X />
            </a>
          )}
          <span class="spacer muted" role="status">
            {result &&
              `${result.truncated ? "The first " : ""}${counted(result.rows.length, "row")} in ${duration(result.seconds)}`}
            {result?.truncated && ". The export has all."}
          </span>
          <button type="button" class="button" disabled={isBlank || isExporting} onClick={save}>
            <Download />
            {isExporting ? "Exporting" : "Export CSV"}
          </button>
        </div>
        <div class="body">
          {sql ? (
            <Await answer={answer}>
              {({ columns, rows }) => <Grid label="Result" columns={columns} rows={rows} first={1} />}
            </Await>
          ) : (
            <Empty icon={SquareTerminal} title="Query the published tables">
              Write DuckDB SQL, and press <kbd>Ctrl</kbd> <kbd>Enter</kbd>.
            </Empty>
          )}
        </div>
      </div>
    </div>
  );
}

function TableList({ onChoose }: { onChoose: (table: string) => void }) {
  const [search, setSearch] = useState("");
  const tables = graph.data.value?.steps
    .filter((step) => step.shape === "table")
    .flatMap((step) => step.outputs);
  return (
    <aside aria-label="Tables">
      <input
        type="search"
        placeholder="Filter tables"
        aria-label="Filter tables"
        onInput={(event) => setSearch(event.currentTarget.value)}
      />
      <div class="options">
        {tables
          ?.filter((table) => matches(table, search))
          .sort()
          .map((table) => (
            <button
              key={table}
              type="button"
              title="Put its name into the query"
              onClick={() => onChoose(table)}
            >
              <Table2 />
              <span>{table}</span>
            </button>
          ))}
      </div>
    </aside>
  );
}
