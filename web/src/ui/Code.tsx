import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { refractor } from "refractor/core";
import python from "refractor/python";
import r from "refractor/r";
import sql from "refractor/sql";

for (const grammar of [python, r, sql]) refractor.register(grammar);

/** Longer code is shown plain, which is quick. */
const HIGHLIGHTED_CHARACTERS = 200_000;

type Token = ReturnType<typeof refractor.highlight>["children"][number];

function shown(token: Token): ComponentChildren {
  if (token.type !== "element") return "value" in token ? token.value : null;
  const kinds = [token.properties.className].flat().map((kind) => `token-${kind}`);
  return <span class={kinds.join(" ")}>{token.children.map(shown)}</span>;
}

export function Highlighted({ text, language }: { text: string; language: string }) {
  return useMemo(() => {
    const isPlain = text.length > HIGHLIGHTED_CHARACTERS || !refractor.registered(language);
    return <code>{isPlain ? text : refractor.highlight(text, language).children.map(shown)}</code>;
  }, [text, language]);
}

type Props = { text: string; language: string; own?: { first: number; last: number | null } };

/** With line numbers. The `own` lines are marked, and scrolled to. */
export function Code({ text, language, own }: Props) {
  const code = text
    .replace(/^\ufeff/, "")
    .replace(/\r\n?/g, "\n")
    .trimEnd();
  const lines = code.split("\n");
  // A function's decorators and comments are above the line that it is known by.
  const top = (line: number) => lines.slice(0, line - 1).findLastIndex((text) => !text.trim()) + 2;
  const first = own && top(own.first);
  const end = own?.last ? Math.max(top(own.last + 1) - 1, own.first) : undefined;
  const last = lines.slice(0, end).findLastIndex((line) => line.trim()) + 1;
  const mark = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (first) mark.current?.scrollIntoView({ block: "nearest" });
  }, [first]);
  return (
    <div class="code">
      {first && last - first + 1 < lines.length && (
        <div ref={mark} class="own" style={{ "--first": first - 1, "--lines": last - first + 1 }} />
      )}
      <pre class="numbers" aria-hidden="true">
        {lines.map((_, at) => at + 1).join("\n")}
      </pre>
      <pre>
        <Highlighted text={code} language={language} />
      </pre>
    </div>
  );
}
