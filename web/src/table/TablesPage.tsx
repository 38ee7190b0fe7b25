import { Table2, TriangleAlert } from "lucide-preact";
import { changed } from "../api/live";
import { useApi } from "../api/resource";
import type { ListedTable } from "../api/types";
import { holdings, producerOf, standingOf } from "../graph/model";
import { go, links, parameter } from "../router";
import { Language, Status } from "../ui/badges";
import { Ago, Empty, Filter, List, matches, Prose } from "../ui/basics";
import { count, counted, size } from "../ui/format";
import { useTitle } from "../ui/hooks";
import { Await } from "../ui/Problems";

export function TablesPage() {
  useTitle("Tables");
  const answer = useApi<{ tables: ListedTable[] }>("/tables", changed.project);
  const shown = answer.data?.tables.filter((table) => matches(table.name, parameter("q"))) ?? [];
  return (
    <div class="page">
      <header class="row">
        <h1>Tables</h1>
        <Filter label="Filter tables" onEnter={() => shown[0] && go(links.table(shown[0].name))} />
      </header>
      <div class="body">
        <Await answer={answer}>
          {({ tables }) => (
            <>
              <List label="Tables" headings={["Table", "Language", "State", "#Rows", "#Size", "Published"]}>
                {shown.map((table) => (
                  <Row key={table.name} table={table} />
                ))}
              </List>
              {!shown.length && (
                <Empty icon={Table2} title={tables.length ? "No table matches" : "No tables yet"} />
              )}
            </>
          )}
        </Await>
      </div>
    </div>
  );
}

function Row({ table: { name, language, state, rows, bytes, updated, warnings } }: { table: ListedTable }) {
  const step = producerOf(name);
  const standing = step && standingOf(step);
  const other = step?.name === name && holdings(step, null);
  return (
    <tr>
      <td>
        <a class="strong" href={links.table(name)}>
          {name}
        </a>
      </td>
      <td>
        <Language language={language} />
      </td>
      <td class="grow">
        <Status status={standing?.state ?? state} />{" "}
        {warnings.length > 0 && (
          <TriangleAlert class="warn" aria-label={counted(warnings.length, "warning")} />
        )}
        <span class="muted">
          <Prose text={standing?.why.join("; ") ?? ""} />
        </span>
      </td>
      <td class="number">{other || (rows !== null && count(rows))}</td>
      <td class="number">{bytes !== null && size(bytes)}</td>
      <td>{updated && <Ago time={updated} />}</td>
    </tr>
  );
}
