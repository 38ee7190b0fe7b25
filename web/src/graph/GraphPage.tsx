import { Crosshair, Play, TriangleAlert, Workflow, X } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { startRun } from "../api/actions";
import { graph } from "../api/live";
import { go, here, parameter } from "../router";
import { StepPanel } from "../step/StepPanel";
import { lookOf } from "../ui/badges";
import { Empty, Filter, matches, Spinner } from "../ui/basics";
import { Dialog } from "../ui/Dialog";
import { count, counted } from "../ui/format";
import { useKeys, useTitle } from "../ui/hooks";
import { Await, Problems } from "../ui/Problems";
import { Canvas } from "./Canvas";
import { focuses } from "./focus";
import type { Flow, Layout, LayoutRequest, Outline } from "./geometry";
import { groupOf, type Node, nodes, producerOf, STATES, standingOf } from "./model";
import { StepList } from "./StepList";

/** The latest, so that coming back to the graph needs no new one. */
let remembered: { key: string; layout: Layout } | undefined;

/** Laid out again only when steps or edges change, and not when states do. */
function useLayout(outline: Outline, flow: Flow | null): Layout | "failed" | undefined {
  const key = JSON.stringify([outline, flow]);
  const [layout, setLayout] = useState<Layout | "failed" | undefined>(
    remembered?.key === key ? remembered.layout : undefined,
  );
  useEffect(() => {
    if (remembered?.key === key) return setLayout(remembered.layout);
    const worker = new Worker("/assets/layout-worker.js");
    worker.onmessage = ({ data }) => {
      remembered = { key, layout: data };
      setLayout(data);
    };
    worker.onerror = () => setLayout("failed");
    // The room that is left beside a step's panel.
    worker.postMessage({
      outline,
      flow,
      room: { width: innerWidth * 0.5, height: innerHeight },
    } satisfies LayoutRequest);
    return () => worker.terminate();
  }, [key]);
  return layout;
}

export function GraphPage() {
  const answer = { data: graph.data.value, problems: graph.data.value ? undefined : graph.problems.value };
  useTitle(parameter("step") ?? "Graph");
  return <Await answer={answer}>{() => <Explorer />}</Await>;
}

function Explorer() {
  const selected = producerOf(parameter("step"));
  const focused = focuses();
  const kept = new Set(focused.flatMap((focus) => focus.steps));
  const isKept = (name: string) => !focused.length || kept.has(name);
  const shown = [...nodes.value.values()].filter(({ step }) => isKept(step.name));
  const outline = shown.map(({ step, upstream }) => ({
    name: step.name,
    group: groupOf(step).group,
    upstream: upstream.filter(isKept),
  }));
  const layout = useLayout(
    outline,
    (["right", "down"] as const).find((flow) => flow === parameter("flow")) ?? null,
  );

  const [search, state] = [parameter("q"), parameter("state")];
  const isFound = ({ step }: Node) =>
    matches(step.outputs.join(" "), search) && (!state || standingOf(step).state === state);
  const listed = shown.filter(isFound).map(({ step }) => step);
  const found = search || state ? listed.map((step) => step.name) : undefined;
  const showNext = () => {
    const step = found?.[(found.indexOf(selected?.name ?? "") + 1) % found.length];
    if (step) go(here({ step, run: null }));
  };
  const cleared = selected
    ? { step: null, tab: null, run: null }
    : { upstream: null, downstream: null, collection: null, state: null, q: null };
  useKeys({ Escape: () => go(here(cleared)), n: showNext });

  return (
    <div class="explorer">
      <StepList steps={listed} selected={selected} />
      <div class="graph">
        <div class="toolbar">
          <Filter label="Search steps" onEnter={showNext} />
          {found && (
            <button type="button" class="button quiet" title="Show the next (N)" onClick={showNext}>
              {count(found.length)} found
            </button>
          )}
          {focused.map(({ parameter, label }) => (
            <a
              key={parameter}
              class="chip busy chosen"
              href={here({ [parameter]: null })}
              title="Remove this focus"
            >
              <Crosshair />
              {label}
              <X />
            </a>
          ))}
          <StateChips shown={shown} />
          <span class="spacer" />
          <ProjectProblems />
          <button
            type="button"
            class={selected ? "button" : "button primary"}
            onClick={() => startRun({ tables: [...kept] })}
          >
            <Play />
            Run stale
          </button>
        </div>
        {!shown.length ? (
          <Empty icon={Workflow} title="No steps yet">
            Put a SQL, Python, R or data file in <code>tables/</code>, and it shows up here.
          </Empty>
        ) : layout === "failed" ? (
          <Empty icon={TriangleAlert} title="The graph could not be laid out">
            Its tables are listed under <a href="/tables">Tables</a>.
          </Empty>
        ) : layout ? (
          <Canvas layout={layout} selected={selected?.name} found={found && new Set(found)} />
        ) : (
          <Spinner text={`Laying out ${counted(shown.length, "step")}`} />
        )}
      </div>
      {parameter("step") && <StepPanel step={selected} />}
    </div>
  );
}

function StateChips({ shown }: { shown: Node[] }) {
  const states = shown.map(({ step }) => standingOf(step).state);
  return (
    <nav class="chips" aria-label="States">
      {STATES.map((state) => {
        const [steps, isChosen] = [
          states.filter((own) => own === state).length,
          parameter("state") === state,
        ];
        const { tone, Icon, label } = lookOf(state);
        if (!steps && !isChosen) return null;
        return (
          <a
            key={state}
            class={`chip ${tone} ${isChosen ? "chosen" : ""}`}
            href={here({ state: !isChosen && state })}
            title={label}
          >
            <Icon class={state === "running" ? "spin" : undefined} />
            {count(steps)} <span>{label.toLowerCase()}</span>
          </a>
        );
      })}
    </nav>
  );
}

function ProjectProblems() {
  const [isOpen, setOpen] = useState(false);
  const problems = graph.problems.value ?? graph.data.value?.errors ?? [];
  if (!problems.length) return null;
  return (
    <>
      <button type="button" class="button bad" onClick={() => setOpen(true)}>
        <TriangleAlert />
        {counted(problems.length, "problem")}
      </button>
      {isOpen && (
        <Dialog title="Problems in the project" onClose={() => setOpen(false)}>
          <div class="stack padded">
            <Problems problems={problems} />
          </div>
        </Dialog>
      )}
    </>
  );
}
