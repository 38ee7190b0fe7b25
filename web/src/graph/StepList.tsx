// The graph's steps as a list by collection, which a search narrows.

import { ChevronRight, Crosshair } from "lucide-preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Step } from "../api/types";
import { here, parameter } from "../router";
import { lookOf } from "../ui/badges";
import { count } from "../ui/format";
import { groupOf, STATES, standingOf } from "./model";

/** With more steps than this, collections start closed. */
const FEW = 60;

export function StepList({ steps, selected }: { steps: Step[]; selected: Step | undefined }) {
  const groups = new Map<string, Step[]>();
  for (const step of steps) {
    const { group } = groupOf(step);
    groups
      .set(group, groups.get(group) ?? [])
      .get(group)
      ?.push(step);
  }
  return (
    <nav class="step-list" aria-label="Steps">
      {[...groups].map(([group, own]) => (
        <Collection
          key={group}
          name={group}
          steps={own}
          selected={selected}
          startsOpen={steps.length <= FEW}
        />
      ))}
    </nav>
  );
}

type Props = { name: string; steps: Step[]; selected: Step | undefined; startsOpen: boolean };

function Collection({ name, steps, selected, startsOpen }: Props) {
  const [choice, setChoice] = useState<boolean>();
  const isOpen = choice ?? (startsOpen || steps.some((step) => step === selected));
  const states = steps.map((step) => standingOf(step).state);
  const worst = STATES.find((state) => states.includes(state)) ?? "fresh";
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    box.current?.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }, [selected?.name]);
  return (
    <div class="options" ref={box}>
      <div class="row">
        <button type="button" class="row spacer" aria-expanded={isOpen} onClick={() => setChoice(!isOpen)}>
          <ChevronRight />
          <strong>{name}</strong>
          <small>{count(steps.length)}</small>
        </button>
        <a href={here({ collection: parameter("collection") !== name && name })} title={`Show only ${name}`}>
          <Crosshair />
        </a>
        {!isOpen && <Mark state={worst} />}
      </div>
      {isOpen &&
        steps.map((step) => (
          <a key={step.name} href={here({ step: step.name, run: null })} aria-current={step === selected}>
            <span class="spacer">{groupOf(step).label}</span>
            <Mark state={standingOf(step).state} />
          </a>
        ))}
    </div>
  );
}

function Mark({ state }: { state: string }) {
  const { tone, Icon, label } = lookOf(state);
  return <Icon class={`mark ${tone} ${state === "running" ? "spin" : ""}`} aria-label={label} />;
}
