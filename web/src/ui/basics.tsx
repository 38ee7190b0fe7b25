// The small parts that every view is made of.

import { LoaderCircle, type LucideIcon, Search } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import { go, here, parameter } from "../router";
import { ago, count, moment, sentence } from "./format";
import { clock, useKeys } from "./hooks";

export type Children = { children?: ComponentChildren };

/** A message from the server, whose names are in backticks. */
export function Prose({ text }: { text: string }) {
  return <>{text.split(/`([^`]*)`/).map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part))}</>;
}

export function Ago({ time }: { time: string }) {
  return (
    <time dateTime={time} title={moment(time)}>
      {ago(time, clock.value)}
    </time>
  );
}

export function Spinner({ text = "Loading" }: { text?: string }) {
  return (
    <div class="empty delayed" role="status">
      <LoaderCircle class="spin" />
      {text}
    </div>
  );
}

export function Empty({ icon: Icon, title, children }: { icon: LucideIcon; title: string } & Children) {
  return (
    <div class="empty">
      <Icon />
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

type IconButtonProps = { icon: LucideIcon; label: string; onClick: () => unknown; disabled?: boolean };

export function IconButton({ icon: Icon, label, ...rest }: IconButtonProps) {
  return (
    <button type="button" class="button icon" title={label} aria-label={label} {...rest}>
      <Icon />
    </button>
  );
}

export function Fact({ name, children }: { name: string } & Children) {
  return (
    <div>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}

/** The one of `names` that a parameter of the address chooses; the first by default. */
export function chosen<T extends string>(name: string, names: readonly [T, ...T[]]): T {
  return names.find((known) => known === parameter(name)) ?? names[0];
}

type TabsProps<T extends string> = {
  names: readonly [T, ...T[]];
  counts?: Partial<Record<T, number>>;
  alerts?: Partial<Record<T, boolean>>;
};

/** Links that set `tab` in the address. The digits choose them too. */
export function Tabs<T extends string>({ names, counts, alerts }: TabsProps<T>) {
  useKeys(Object.fromEntries(names.map((tab, at) => [at + 1, () => go(here({ tab }))])));
  return (
    <nav class="tabs" aria-label="Tabs">
      {names.map((tab) => (
        <a key={tab} href={here({ tab })} aria-current={tab === chosen("tab", names) ? "page" : undefined}>
          {sentence(tab)}
          {!!counts?.[tab] && (
            <span class={alerts?.[tab] ? "count alert" : "count"}>{count(counts[tab])}</span>
          )}
        </a>
      ))}
    </nav>
  );
}

/** A field that sets `q` in the address. */
export function Filter({ label, onEnter }: { label: string; onEnter?: () => void }) {
  const field = useRef<HTMLInputElement>(null);
  useKeys({ "/": () => field.current?.select() });
  const set = (q: string) => go(here({ q }), { replace: true });
  const press = ({ key }: KeyboardEvent) => {
    if (key === "Escape") set("");
    if (key === "Enter") onEnter?.();
    if (key === "Escape" || key === "Enter") field.current?.blur();
  };
  return (
    <label class="filter">
      <Search />
      <input
        ref={field}
        type="search"
        placeholder={label}
        aria-label={label}
        spellcheck={false}
        value={parameter("q") ?? ""}
        onInput={(event) => set(event.currentTarget.value)}
        onKeyDown={press}
      />
      <kbd>/</kbd>
    </label>
  );
}

/** Whether the text has every word of the search, in any letter case. */
export function matches(text: string, search: string | null): boolean {
  return (search ?? "")
    .toLowerCase()
    .split(" ")
    .every((word) => text.toLowerCase().includes(word));
}

/** A list with a row of headings. Those that start with `#` are over numbers. */
export function List({ label, headings, children }: { label: string; headings: string[] } & Children) {
  return (
    <table class="list" aria-label={label}>
      <thead>
        <tr>
          {headings.map((heading) => (
            <th key={heading} class={heading.startsWith("#") ? "number" : undefined}>
              {heading.replace("#", "")}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}
