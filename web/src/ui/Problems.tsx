import { CircleX, TriangleAlert } from "lucide-preact";
import type { ComponentChildren } from "preact";
import type { Loaded } from "../api/resource";
import type { Location, Problem } from "../api/types";
import { Prose, Spinner } from "./basics";
import { sentence } from "./format";
import { SampleGrid } from "./Grid";

export const place = ({ file, line }: Location) => (line ? `${file}:${line}` : file);

export function Problems({ problems, warns }: { problems: Problem[]; warns?: boolean }) {
  const all = problems.flatMap((problem) => [problem, ...(problem.others ?? [])]);
  return (
    <>
      {all.map(({ message, location, detail, sample, hint }, at) => (
        <div key={at} class={`notice ${warns ? "warn" : "bad"}`} role="alert">
          {warns ? <TriangleAlert /> : <CircleX />}
          <div>
            <strong>
              <Prose text={message} />
            </strong>
            {location && <code class="muted">{place(location)}</code>}
            {detail && <pre>{detail}</pre>}
            {sample && <SampleGrid label="Failing rows" sample={sample} />}
            {hint && (
              <p>
                <Prose text={sentence(hint)} />
              </p>
            )}
          </div>
        </div>
      ))}
    </>
  );
}

/** Shows an answer once it is there, or why it is not. */
export function Await<T>({
  answer,
  children,
}: {
  answer: Loaded<T>;
  children: (data: T) => ComponentChildren;
}) {
  if (answer.problems) {
    return (
      <div class="stack padded">
        <Problems problems={answer.problems} />
      </div>
    );
  }
  return answer.data === undefined ? <Spinner /> : children(answer.data);
}
