import { Box, CircleDashed, History, SquareTerminal, Workflow, X } from "lucide-preact";
import { path, withQuery } from "../api/client";
import { changed } from "../api/live";
import { type Loaded, useApi } from "../api/resource";
import type { Page, TableDetail } from "../api/types";
import { producerOf, standingOf } from "../graph/model";
import { here, links, parameter } from "../router";
import { Language, Status } from "../ui/badges";
import { Ago, chosen, Empty, Fact, List, Tabs } from "../ui/basics";
import { count, counted, inSql, short, size } from "../ui/format";
import { useLatest, useTitle } from "../ui/hooks";
import { Await, Problems } from "../ui/Problems";
import { Deliveries } from "./Deliveries";
import { Profile } from "./Profile";
import { Rows, useRows } from "./Rows";
import { Versions } from "./Versions";

const TABS = ["rows", "schema", "profile", "versions", "deliveries"] as const;
const SHOWN_LINKS = 4;

export function TablePage({ name }: { name: string }) {
  useTitle(name);
  const at = parameter("at");
  const answer = useApi<TableDetail>(withQuery(path`/tables/${name}`, { at, rows: "0" }), changed.project);
  const data = useLatest(answer.data);
  // Asked for at once, and not after the description, which has to load the project.
  const rows = useRows(chosen("tab", TABS) === "rows" && (!data || data.shape === "table") ? name : null, at);
  return (
    <Await answer={{ ...answer, data }}>{(table) => <Content table={table} at={at} rows={rows} />}</Await>
  );
}

function Content({ table, at, rows }: { table: TableDetail; at: string | null; rows: Loaded<Page> }) {
  const { name, shape } = table;
  const step = producerOf(name);
  const tab = chosen("tab", TABS);
  return (
    <div class="page">
      <header class="stack tabbed">
        <div class="row wrap">
          <h1>
            <a href="/tables">Tables</a> / {name}
          </h1>
          {at ? (
            <a
              class="chip warn chosen"
              href={here({ at: null, offset: null })}
              title="Back to the latest version"
            >
              <History />
              As of {/^[\da-f]+$/.test(at) ? short(at) : at}
              <X />
            </a>
          ) : (
            <Status status={step ? standingOf(step).state : table.state} />
          )}
          <Language language={table.language} />
          <span class="spacer" />
          {step && (
            <a class="button" href={links.step(name)}>
              <Workflow />
              Show in graph
            </a>
          )}
          {shape === "table" && (
            <a class="button" href={links.sql(`select *\nfrom ${inSql(name)}`, at)}>
              <SquareTerminal />
              Query
            </a>
          )}
        </div>
        <dl class="facts">
          {shape === "table" && <Fact name="Rows">{count(table.rows ?? 0)}</Fact>}
          {table.bytes !== null && <Fact name="Size">{size(table.bytes)}</Fact>}
          {table.write && <Fact name="Write">{table.write}</Fact>}
          {table.updated && (
            <Fact name="Published">
              <Ago time={table.updated} />
            </Fact>
          )}
          <Related label="Reads" tables={table.inputs} more={links.step(name, { upstream: name })} />
          <Related label="Read by" tables={table.readers} more={links.step(name, { downstream: name })} />
        </dl>
        {table.warnings.length > 0 && (
          <details>
            <summary class="warn">{counted(table.warnings.length, "warning")}</summary>
            <div class="stack warnings">
              <Problems problems={table.warnings} warns />
            </div>
          </details>
        )}
      </header>
      <Tabs names={TABS} counts={{ schema: table.columns.length }} />
      {tab === "deliveries" ? (
        <Deliveries table={name} />
      ) : shape === null ? (
        <Empty icon={CircleDashed} title="This table has not been built">
          <a href={links.step(name)}>Open its step</a> to run it.
        </Empty>
      ) : tab === "versions" ? (
        <Versions table={name} />
      ) : shape !== "table" ? (
        <WithoutRows table={table} />
      ) : tab === "schema" ? (
        <Schema table={table} />
      ) : tab === "profile" ? (
        <Profile table={table} at={at} />
      ) : (
        <Rows answer={rows} />
      )}
    </div>
  );
}

function Related({ label, tables, more }: { label: string; tables: string[]; more: string }) {
  if (!tables.length) return null;
  return (
    <Fact name={label}>
      {tables.slice(0, SHOWN_LINKS).map((table) => (
        <a key={table} href={links.table(table)}>
          {table}
        </a>
      ))}
      {tables.length > SHOWN_LINKS && <a href={more}>and {count(tables.length - SHOWN_LINKS)} more</a>}
    </Fact>
  );
}

function Schema({ table }: { table: TableDetail }) {
  return (
    <div class="body">
      <List label="Schema" headings={["#", "Column", "Type"]}>
        {table.columns.map(({ name, type }, at) => (
          <tr key={name}>
            <td class="number muted">{at + 1}</td>
            <td class="strong">{name}</td>
            <td class="grow id">{type}</td>
          </tr>
        ))}
      </List>
    </div>
  );
}

function WithoutRows({ table }: { table: TableDetail }) {
  if (table.shape !== "files") {
    const title =
      table.shape === "object" ? "This table holds an object, and no rows" : "Its step returned nothing";
    return <Empty icon={Box} title={title} />;
  }
  return (
    <div class="body">
      <List label="Files" headings={["File"]}>
        {table.file_names.map((name) => (
          <tr key={name}>
            <td class="id">{name}</td>
          </tr>
        ))}
      </List>
    </div>
  );
}
