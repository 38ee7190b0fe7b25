// Goes to any step or table by a part of its name.

import { Table2, Workflow } from "lucide-preact";
import { useState } from "preact/hooks";
import { nodes, standingOf } from "../graph/model";
import { go, links } from "../router";
import { Status } from "../ui/badges";
import { matches } from "../ui/basics";
import { Dialog } from "../ui/Dialog";

const SHOWN = 12;

export function Palette({ onClose }: { onClose: () => void }) {
  const [search, setSearch] = useState("");
  const [position, setPosition] = useState(0);
  const found = [...nodes.value.values()]
    .flatMap(({ step }) =>
      step.outputs.filter((name) => matches(name, search)).map((name) => ({ name, step })),
    )
    .sort((a, b) => (search ? a.name.length - b.name.length : 0))
    .slice(0, SHOWN / 2)
    .flatMap(({ name, step }) => [
      { name, step, Icon: Workflow, kind: "Step", href: links.step(name) },
      { name, step, Icon: Table2, kind: "Table", href: links.table(name) },
    ]);
  const press = (event: KeyboardEvent) => {
    const [move, chosen] = [{ ArrowDown: 1, ArrowUp: found.length - 1 }[event.key], found[position]];
    if (move) setPosition((position + move) % found.length);
    else if (event.key === "Enter" && chosen) go(chosen.href);
    else if (event.key !== "Escape") return;
    event.preventDefault();
    if (!move) onClose();
  };
  const type = (text: string) => {
    setSearch(text);
    setPosition(0);
  };
  return (
    <Dialog title="Go to" onClose={onClose} bare>
      <input
        class="palette"
        placeholder="Go to a step or a table"
        aria-label="Go to a step or a table"
        spellcheck={false}
        onInput={(event) => type(event.currentTarget.value)}
        onKeyDown={press}
      />
      <div class="options">
        {found.map(({ name, step, Icon, kind, href }, at) => (
          <a key={href} href={href} aria-current={at === position} onClick={onClose}>
            <Icon />
            <span>{name}</span>
            <small class="spacer">{kind}</small>
            {kind === "Step" && <Status status={standingOf(step).state} plain />}
          </a>
        ))}
        {!found.length && <p class="padded muted">Nothing has that name.</p>}
      </div>
    </Dialog>
  );
}
