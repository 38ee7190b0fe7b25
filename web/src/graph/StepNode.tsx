import { CalendarClock, Send, TriangleAlert } from "lucide-preact";
import { memo } from "preact/compat";
import type { Step } from "../api/types";
import { Language, lookOf, Status } from "../ui/badges";
import { counted } from "../ui/format";
import type { Box } from "./geometry";
import { groupOf, holdings, type State } from "./model";

/** How much a node shows: the less, the further away it is. */
export type Detail = "full" | "name" | "colour";

type Props = {
  step: Step;
  box: Box;
  state: State;
  why: string;
  rows: number | null;
  href: string;
  detail: Detail;
  isSelected: boolean;
  isDimmed: boolean;
};

export const placed = ({ x, y, width, height }: Box) => ({
  left: `${x}px`,
  top: `${y}px`,
  width: `${width}px`,
  height: `${height}px`,
});

export const StepNode = memo(({ step, box, state, why, rows, href, detail, isSelected, isDimmed }: Props) => {
  const { tone, label } = lookOf(state);
  const summary = [step.name, label, why].filter(Boolean).join(" · ");
  return (
    <a
      class={`node ${tone} ${detail} ${isDimmed ? "dimmed" : ""}`}
      style={placed(box)}
      href={href}
      title={summary}
      aria-label={summary}
      aria-current={isSelected || undefined}
      data-step={step.name}
      data-state={state}
      tabIndex={-1}
      draggable={false}
    >
      {detail === "name" && <strong>{groupOf(step).label}</strong>}
      {detail === "full" && (
        <>
          <div class="head">
            <strong>{groupOf(step).label}</strong>
            {step.outputs.length > 1 && <span class="count">+{step.outputs.length - 1}</span>}
            {step.warnings > 0 && (
              <TriangleAlert class="warn" aria-label={counted(step.warnings, "warning")} />
            )}
            {step.cron && <CalendarClock aria-label={`Runs at ${step.cron}`} />}
            {step.targets.length > 0 && <Send aria-label="Delivered" />}
            {step.inputs.some((input) => input.form === "spark") && <span class="language spark">Spark</span>}
            <Language language={step.language} />
          </div>
          <div class="foot">
            <Status status={state} plain />
            <span>{why || holdings(step, rows)}</span>
          </div>
        </>
      )}
    </a>
  );
});
