// One step, beside the graph.

import {
  ArrowDownFromLine,
  ArrowUpFromLine,
  ChevronDown,
  Maximize2,
  Minimize2,
  Play,
  SearchX,
  Table2,
  X,
} from "lucide-preact";
import { startRun } from "../api/actions";
import { path } from "../api/client";
import { changed } from "../api/live";
import { useApi } from "../api/resource";
import type { Step, StepDetail } from "../api/types";
import { holdings, standingOf } from "../graph/model";
import { go, here, links, parameter } from "../router";
import { Language, Status } from "../ui/badges";
import { Ago, chosen, Empty, IconButton, Prose, Tabs } from "../ui/basics";
import { sentence, size } from "../ui/format";
import { useKeys } from "../ui/hooks";
import { Await } from "../ui/Problems";
import { Checks } from "./Checks";
import { Inputs } from "./Inputs";
import { Plots } from "./Plots";
import { StepCode } from "./StepCode";
import { StepLogs } from "./StepLogs";

const TABS = ["code", "logs", "checks", "plots"] as const;

const close = () => go(here({ step: null, tab: null, run: null, wide: null }));

export function StepPanel({ step }: { step: Step | undefined }) {
  return (
    <aside class={parameter("wide") ? "panel wide" : "panel"} aria-label="Step">
      {step ? (
        <Content key={step.name} step={step} />
      ) : (
        <Empty icon={SearchX} title={`No step builds ${parameter("step")}`}>
          It may have been removed, or its file may have an error. <a href={here({ step: null })}>Close</a>
        </Empty>
      )}
    </aside>
  );
}

function Content({ step }: { step: Step }) {
  const answer = useApi<StepDetail>(path`/steps/${step.name}`, changed.project);
  const { checks = [], plots = [] } = answer.data ?? {};
  const tab = chosen("tab", TABS);
  return (
    <>
      <Header step={step} />
      {answer.data && <Inputs detail={answer.data} language={step.language} />}
      <Tabs
        names={TABS}
        counts={{ checks: checks.length, plots: plots.length }}
        alerts={{ checks: checks.some((check) => check.failure) }}
      />
      <div class="body">
        <Await answer={answer}>
          {(detail) => (
            <>
              {tab === "code" && <StepCode step={step} detail={detail} />}
              {tab === "logs" && <StepLogs detail={detail} />}
              {tab === "checks" && <Checks checks={checks} step={step.name} />}
              {tab === "plots" && <Plots step={step.name} plots={plots} />}
            </>
          )}
        </Await>
      </div>
    </>
  );
}

function Header({ step }: { step: Step }) {
  const { name } = step;
  const { state, why, rows } = standingOf(step);
  const isWide = !!parameter("wide");
  const focus = (own: string, other: string) =>
    here({ [own]: parameter(own) !== name && name, [other]: parameter(other) === name && name });
  const [upstream, downstream] = [focus("upstream", "downstream"), focus("downstream", "upstream")];
  useKeys({
    r: () => startRun(waysToRun(step)[0].wanted),
    u: () => go(upstream),
    d: () => go(downstream),
    o: () => go(links.table(name)),
  });
  return (
    <header>
      <div class="row">
        <h1>{name}</h1>
        <IconButton
          icon={isWide ? Minimize2 : Maximize2}
          label={isWide ? "Narrow the panel" : "Widen the panel"}
          onClick={() => go(here({ wide: !isWide }))}
        />
        <IconButton icon={X} label="Close (Esc)" onClick={close} />
      </div>
      <div class="row wrap muted">
        <Status status={state} />
        <Language language={step.language} />
        <span>
          {[holdings(step, rows), step.bytes && size(step.bytes)].filter(Boolean).join(" · ")}
          {step.updated && (
            <>
              {" · "}
              <Ago time={step.updated} />
            </>
          )}
        </span>
      </div>
      {why.length > 0 && (
        <ul class={`why ${state === "failed" ? "bad" : "warn"}`} aria-label="Why">
          {why.map((reason) => (
            <li key={reason}>
              <Prose text={sentence(reason)} />{" "}
              {state === "failed" && <a href={here({ tab: "logs", run: null })}>Details</a>}
            </li>
          ))}
        </ul>
      )}
      <Trigger step={step} />
      <div class="row wrap">
        <RunButton step={step} />
        {step.outputs.map((table) => (
          <a key={table} class="button" href={links.table(table)}>
            <Table2 />
            {step.outputs.length > 1 ? table : "Open table"}
          </a>
        ))}
        <span class="spacer" />
        <div class="joined">
          <a
            class="button"
            href={upstream}
            aria-current={parameter("upstream") === name}
            title="Focus on its upstream (U)"
          >
            <ArrowUpFromLine />
            Upstream
          </a>
          <a
            class="button"
            href={downstream}
            aria-current={parameter("downstream") === name}
            title="Focus on its downstream (D)"
          >
            <ArrowDownFromLine />
            Downstream
          </a>
        </div>
      </div>
    </header>
  );
}

function Trigger({ step: { trigger, cron } }: { step: Step }) {
  if (trigger === null) return null;
  const causes = [
    cron && `at \`${cron}\` UTC`,
    ...trigger.map((table) => `when \`${table}\` changes`),
  ].filter(Boolean);
  return (
    <p class="muted">
      <Prose text={`Starts ${causes.join(", or ") || "only on request"}`} />
    </p>
  );
}

/** The first is the button's own. A step that builds on its rows might add them twice, so it must be asked to. */
function waysToRun({ name, accumulates }: Step) {
  const tables = [name];
  const ifStale = { label: "Run only if stale", wanted: { tables } };
  const warning = accumulates ? "; it may add its rows again" : "";
  const anyway = { label: `Run even if fresh${warning}`, wanted: { tables, force: true } };
  return [
    accumulates ? ifStale : anyway,
    accumulates ? anyway : ifStale,
    { label: "Run alone, on its inputs as published", wanted: { tables, force: !accumulates, only: true } },
    { label: "Run what is stale, downstream too", wanted: { tables: [`${name}+`] } },
  ] as const;
}

/** For a step that appends and has stopped. Each does nothing special unless its input was rewritten. */
function waysPastRewrite({ name, appends_new_rows, failure }: Step) {
  if (!appends_new_rows || !failure) return [];
  const tables = [name];
  return [
    { label: "After a rewrite: skip the input's rows", wanted: { tables, on_rewrite: "skip" } },
    { label: "After a rewrite: append all of the input", wanted: { tables, on_rewrite: "append" } },
    { label: "After a rewrite: replace this table's rows", wanted: { tables, on_rewrite: "replace" } },
  ] as const;
}

function RunButton({ step }: { step: Step }) {
  const [usual, ...others] = [...waysToRun(step), ...waysPastRewrite(step)] as const;
  const place = ({ currentTarget }: { currentTarget: HTMLElement }) => {
    const box = currentTarget.parentElement?.getBoundingClientRect();
    Object.assign(currentTarget.style, { left: `${box?.left}px`, top: `${box?.bottom}px` });
  };
  return (
    <div class="joined">
      <button
        type="button"
        class="button primary"
        title={`${usual.label}, after what is stale upstream (R)`}
        onClick={() => startRun(usual.wanted)}
      >
        <Play />
        Run
      </button>
      <button
        type="button"
        class="button primary icon"
        aria-label="Other ways to run"
        popovertarget="ways-to-run"
      >
        <ChevronDown />
      </button>
      <div id="ways-to-run" class="menu" popover="auto" onBeforeToggle={place}>
        {others.map(({ label, wanted }) => (
          <button key={label} type="button" popovertarget="ways-to-run" onClick={() => startRun(wanted)}>
            {label}
          </button>
        ))}
      </div>
    </div>
  );
}
