// When each step of a run worked.

import type { StepReport } from "../api/types";
import { here, parameter } from "../router";
import { lookOf } from "../ui/badges";
import { counted, duration } from "../ui/format";

export type Span = Pick<StepReport, "name" | "start_seconds" | "seconds" | "rows"> & { status: string };

/** About five round times, from zero. */
function ticks(length: number): number[] {
  const unit = length > 300 ? 60 : 1;
  const power = unit * 10 ** Math.floor(Math.log10(length / unit / 5));
  const gap = [1, 2, 5, 10].map((factor) => factor * power).find((gap) => length / gap <= 7) ?? power;
  return Array.from({ length: Math.floor((length * 0.95) / gap) + 1 }, (_, at) => at * gap);
}

export function Timeline({ spans }: { spans: Span[] }) {
  const length = spans.reduce((most, span) => Math.max(most, span.start_seconds + span.seconds), 0.01);
  const share = (seconds: number) => `${(100 * seconds) / length}%`;
  const times = ticks(length);
  return (
    <section class="timeline" aria-label="Timeline" style={{ "--tick": share(times[1] ?? length) }}>
      <div class="axis">
        <span>Step</span>
        <span class="track">
          {times.map((time) => (
            <span key={time} style={{ left: share(time) }}>
              {time ? duration(time) : 0}
            </span>
          ))}
        </span>
        <span />
      </div>
      {spans
        .toSorted((a, b) => a.start_seconds - b.start_seconds)
        .map(({ name, status, start_seconds, seconds, rows }) => {
          const { tone, Icon, label } = lookOf(status);
          const isChosen = parameter("step") === name;
          return (
            <a
              key={name}
              class={tone}
              href={here({ step: !isChosen && name })}
              aria-current={isChosen}
              data-status={status}
            >
              <span class="name">
                <Icon class={status === "running" ? "spin" : undefined} />
                <span title={name}>{name}</span>
              </span>
              <span class="track">
                <span class="bar" style={{ left: share(start_seconds), width: share(seconds) }} />
              </span>
              <span class="outcome">
                {[label, duration(seconds), rows && counted(rows, "row")].filter(Boolean).join(" · ")}
              </span>
            </a>
          );
        })}
    </section>
  );
}
