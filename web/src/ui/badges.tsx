// States and languages. Each has a word or an icon as well as a colour.

import {
  Ban,
  CircleCheck,
  CircleDashed,
  CircleMinus,
  CirclePlus,
  CircleX,
  Clock,
  History,
  LoaderCircle,
  type LucideIcon,
  TriangleAlert,
} from "lucide-preact";
import { sentence } from "./format";

type Tone = "good" | "warn" | "bad" | "busy" | "idle";

const LOOKS: Record<string, [Tone, LucideIcon, string?]> = {
  fresh: ["good", CircleCheck],
  built: ["good", CircleCheck],
  incremental: ["good", CirclePlus],
  succeeded: ["good", CircleCheck],
  passed: ["good", CircleCheck],
  delivered: ["good", CircleCheck],
  stale: ["warn", History],
  warned: ["warn", TriangleAlert],
  waiting: ["warn", Clock],
  running: ["busy", LoaderCircle],
  queued: ["busy", Clock],
  failed: ["bad", CircleX],
  invalid: ["bad", CircleX],
  killed: ["bad", CircleX],
  broken: ["bad", TriangleAlert],
  new: ["idle", CircleDashed, "Never built"],
  pending: ["idle", CircleDashed, "Not run yet"],
  interrupted: ["idle", Ban, "Cancelled"],
  blocked: ["idle", Ban],
};

export function lookOf(status: string) {
  const [tone, Icon, label = sentence(status)] = LOOKS[status] ?? ["idle", CircleMinus];
  return { tone, Icon, label };
}

export function Status({ status, plain }: { status: string; plain?: boolean }) {
  const { tone, Icon, label } = lookOf(status);
  return (
    <span class={`status ${tone} ${plain ? "" : "pill"}`}>
      <Icon class={status === "running" ? "spin" : undefined} />
      {label}
    </span>
  );
}

const LANGUAGES: Record<string, string> = { sql: "SQL", python: "Python", r: "R", source: "Source" };

export function Language({ language }: { language: string | null }) {
  return language ? (
    <span class={`language ${language}`}>{LANGUAGES[language] ?? sentence(language)}</span>
  ) : null;
}
