import { Database, FileCode } from "lucide-preact";
import { withQuery } from "../api/client";
import { changed } from "../api/live";
import { useApi } from "../api/resource";
import type { Step, StepDetail } from "../api/types";
import { links } from "../router";
import { Empty } from "../ui/basics";
import { Code } from "../ui/Code";
import { Await, place } from "../ui/Problems";

const LANGUAGES: Record<string, string> = { sql: "sql", py: "python", r: "r" };

export function StepCode({ step, detail: { origin, last_line, query } }: { step: Step; detail: StepDetail }) {
  const language = LANGUAGES[origin.file.split(".").pop()?.toLowerCase() ?? ""];
  const answer = useApi<{ code: string }>(
    language ? withQuery("/steps", { path: origin.file }) : null,
    changed.project,
  );
  if (!language && !query) {
    return (
      <Empty icon={Database} title="This step has no code">
        It comes from <code>{place(origin)}</code>. <a href={links.table(step.name)}>See its rows</a>
      </Empty>
    );
  }
  const own =
    origin.line && (last_line || origin.line > 1) ? { first: origin.line, last: last_line } : undefined;
  return (
    <>
      <div class="caption">
        <FileCode />
        {origin.file}
      </div>
      {language ? (
        <Await answer={answer}>{({ code }) => <Code text={code} language={language} own={own} />}</Await>
      ) : (
        <Code text={query ?? ""} language="sql" />
      )}
    </>
  );
}
