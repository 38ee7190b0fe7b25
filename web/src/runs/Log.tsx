import { useLayoutEffect, useRef } from "preact/hooks";
import { path, withQuery } from "../api/client";
import { changed } from "../api/live";
import { useApi } from "../api/resource";
import type { Run } from "../api/types";
import { matches } from "../ui/basics";
import { count, short } from "../ui/format";

const LINES = 2000;

/** A run, with the end of its log or of one step's. */
export function useRun(run: string | null, step: string | null) {
  const route = run && withQuery(path`/runs/${run}`, { step, lines: LINES });
  return useApi<Run>(route, changed.runs, changed.log);
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: the escapes that colour a terminal
const COLOURS = /\x1b\[[\d;]*m/g;

type Props = { run: Run; withSteps?: boolean; search?: string | null };

/** Follows new lines, unless the reader has scrolled up. */
export function Log({ run: { run, log = [], log_lines = 0 }, withSteps, search = null }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  const note = ({ currentTarget: { scrollHeight, scrollTop, clientHeight } }: { currentTarget: Element }) => {
    isAtEnd.current = scrollHeight - scrollTop - clientHeight < 24;
  };
  const lines = log.filter(({ text }) => matches(text, search));
  return (
    <div class="log" role="log" aria-label="Log" ref={box} onScroll={note}>
      {log_lines > log.length && (
        <p class="muted">
          The last {count(log.length)} of {count(log_lines)} lines. <code>tablemill log {short(run)}</code>{" "}
          has all.
        </p>
      )}
      {!lines.length && <p class="muted">{log.length ? "No line matches." : "Nothing was printed."}</p>}
      {lines.map(({ step, text }, at) => (
        <div key={at}>
          {withSteps && <b>{step}</b>}
          <span>{text.replace(COLOURS, "")}</span>
        </div>
      ))}
    </div>
  );
}
