// A step's inputs, each with the type that it is handed over in.

import { useState } from "preact/hooks";
import { attempt } from "../api/actions";
import { call, path } from "../api/client";
import { changed } from "../api/live";
import type { Input, StepDetail } from "../api/types";
import { here } from "../router";
import { toast } from "../ui/toasts";

const TYPES: Record<string, string> = {
  sql: "DuckDB table",
  pandas: "Pandas dataframe",
  polars: "Polars dataframe",
  polars_lazy: "Polars lazy frame",
  arrow: "Arrow table",
  arrow_stream: "Arrow batch reader",
  spark: "Spark dataframe",
  data_frame: "R data.frame",
  files: "Files",
  object: "Object",
  on_demand: "Chosen as it runs",
};

type Props = { detail: StepDetail; language: string | null };

export function Inputs({ detail, language }: Props) {
  if (!detail.inputs.length) return null;
  const advice = detail.types_are_settings
    ? "A choice is saved to tablemill.toml"
    : { python: "Set by each parameter's annotation", r: "Set by “as” in the step's header" }[language ?? ""];
  return (
    <section class="inputs" aria-label="Inputs">
      <h2>
        Inputs <small>{advice}</small>
      </h2>
      {detail.inputs.map((input, at) => (
        <div key={at} class="row">
          {input.parameter && <code>{input.parameter}</code>}
          <a href={here({ step: input.table, run: null })}>
            {input.table}
            {input.at}
          </a>
          <TypeChoice key={input.form} input={input} detail={detail} language={language} />
        </div>
      ))}
    </section>
  );
}

function TypeChoice({ input, detail, language }: { input: Input } & Props) {
  const [form, setForm] = useState(input.form);
  const forms = new Set([...input.choices.map((choice) => choice.form), input.form]);
  // Code Workbook has its own name for this one.
  const label = (form: string) =>
    detail.types_are_settings && form === "files"
      ? `${language === "r" ? "R" : "Python"} transform input`
      : (TYPES[form] ?? form);
  const save = async (chosen: string) => {
    setForm(chosen);
    const body = { type: input.choices.find((choice) => choice.form === chosen)?.name };
    const route = path`/steps/${detail.name}/inputs/${input.parameter ?? ""}`;
    if (await attempt(call(route, { method: "PUT", body }))) toast({ message: "Saved to `tablemill.toml`" });
    else setForm(form);
    changed.project.value++;
  };
  return (
    <select
      aria-label={`Type of ${input.parameter ?? input.table}`}
      value={form}
      onChange={(event) => save(event.currentTarget.value)}
    >
      {[...forms].map((option) => (
        <option key={option} value={option} disabled={!detail.types_are_settings && option !== input.form}>
          {label(option)}
        </option>
      ))}
    </select>
  );
}
