// Rows of a table. Every value is the server's text, put into the page as text.

import { ArrowDown, ArrowUp } from "lucide-preact";
import { useState } from "preact/hooks";
import type { Cell, Column, Sample } from "../api/types";
import { Dialog } from "./Dialog";
import { count } from "./format";

/** A longer value is cut short in its cell, and opens whole. */
const SHOWN_CHARACTERS = 60;

type Props = {
  label: string;
  columns: Column[];
  rows: Cell[][];
  /** The number of the first row; left out, rows have no numbers. */
  first?: number;
  sort?: { column: string | null; isDescending: boolean; link: (column: string) => string };
  rowClass?: (row: Cell[]) => string;
};

export const isNumber = (type: string) =>
  /^(u?(tiny|small|big|huge)?int(eger|\d+)?|float\d*|double|decimal\(.*\))$/i.test(type);

export function Value({ cell }: { cell: Cell }) {
  return cell === null ? <i class="null">null</i> : cell === "" ? <i class="null">empty</i> : cell;
}

export function Grid({ label, columns, rows, first, sort, rowClass }: Props) {
  const [opened, open] = useState<{ column: string; text: string } | null>(null);
  const classes = columns.map((column) => (isNumber(column.type) ? "number" : undefined));
  const shown = (cell: Cell, at: number) =>
    cell && (cell.length > SHOWN_CHARACTERS || cell.includes("\n")) ? (
      <button
        type="button"
        title="Show the whole value"
        onClick={() => open({ column: columns[at]?.name ?? "", text: cell })}
      >
        {cell.slice(0, SHOWN_CHARACTERS).replace(/\n.*/s, "")}…
      </button>
    ) : (
      <Value cell={cell} />
    );
  return (
    <div class="grid">
      <table aria-label={label}>
        <thead>
          <tr>
            {first !== undefined && <td class="position" />}
            {columns.map((column, at) => (
              <Heading key={at} column={column} sort={sort} />
            ))}
            {first !== undefined && <td class="rest" />}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, position) => (
            <tr key={position} class={rowClass?.(row)}>
              {first !== undefined && <th class="position">{count(first + position)}</th>}
              {row.map((cell, at) => (
                <td key={at} class={classes[at]}>
                  {shown(cell, at)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {opened && (
        <Dialog title={opened.column} onClose={() => open(null)}>
          <pre class="whole-value">{opened.text}</pre>
        </Dialog>
      )}
    </div>
  );
}

function Heading({ column, sort }: { column: Column; sort: Props["sort"] }) {
  const order = sort?.column === column.name ? (sort.isDescending ? "descending" : "ascending") : undefined;
  const name = (
    <>
      <span>
        {column.name}
        {order && (order === "descending" ? <ArrowDown /> : <ArrowUp />)}
      </span>
      {column.type && <small title={column.type}>{column.type.toLowerCase()}</small>}
    </>
  );
  return (
    <th scope="col" class={isNumber(column.type) ? "number" : undefined} aria-sort={order}>
      {sort ? <a href={sort.link(column.name)}>{name}</a> : name}
    </th>
  );
}

export function SampleGrid({ sample, ...rest }: { sample: Sample } & Pick<Props, "label" | "rowClass">) {
  const columns = sample.columns.map((name) => ({ name, type: "" }));
  return (
    <div class="framed snug">
      <Grid columns={columns} rows={sample.rows} {...rest} />
    </div>
  );
}
