import {
  Compass,
  History,
  Keyboard,
  Link,
  LoaderCircle,
  Moon,
  Search,
  SquareTerminal,
  Sun,
  Table2,
  Unplug,
  Workflow,
  X,
} from "lucide-preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { isRefused, token } from "../api/client";
import { followProject, health, isConnected, running } from "../api/live";
import { GraphPage } from "../graph/GraphPage";
import { go, links, segments } from "../router";
import { CancelButton } from "../runs/CancelButton";
import { RunPage } from "../runs/RunPage";
import { RunsPage } from "../runs/RunsPage";
import { SqlPage } from "../sql/SqlPage";
import { TablePage } from "../table/TablePage";
import { TablesPage } from "../table/TablesPage";
import { Empty, IconButton, Prose } from "../ui/basics";
import { count, sentence } from "../ui/format";
import { useKeys } from "../ui/hooks";
import { dismiss, toast, toasts } from "../ui/toasts";
import { Help } from "./Help";
import { Palette } from "./Palette";
import { SignIn } from "./SignIn";
import { switchTheme, theme } from "./theme";

const VIEWS = [
  { name: "", label: "Graph", key: "g", Icon: Workflow },
  { name: "tables", label: "Tables", key: "t", Icon: Table2 },
  { name: "runs", label: "Runs", key: "h", Icon: History },
  { name: "sql", label: "SQL", key: "q", Icon: SquareTerminal },
];

export function App() {
  return token.value && !isRefused.value ? <Shell key={token.value} /> : <SignIn />;
}

function Shell() {
  useLayoutEffect(followProject, []);
  return (
    <>
      <TopBar />
      <main>
        <View />
      </main>
      <Toasts />
    </>
  );
}

function View() {
  const [view, name] = segments();
  if (!view) return <GraphPage />;
  if (view === "tables") return name ? <TablePage key={name} name={name} /> : <TablesPage />;
  if (view === "runs") return name ? <RunPage key={name} id={name} /> : <RunsPage />;
  if (view === "sql") return <SqlPage />;
  return (
    <Empty icon={Compass} title="There is no such page">
      <a href="/">Go to the graph</a>
    </Empty>
  );
}

async function copyLink() {
  await navigator.clipboard.writeText(location.href);
  toast({ message: "Copied a link to this view. It holds no token." });
}

function TopBar() {
  const [dialog, open] = useState<"palette" | "help" | null>(null);
  useKeys({
    "?": () => open("help"),
    ...Object.fromEntries(VIEWS.map(({ key, name }) => [key, () => go(`/${name}`)])),
  });
  useEffect(() => {
    const press = (event: KeyboardEvent) => {
      if (event.key !== "k" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      open("palette");
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, []);
  return (
    <header class="top">
      <a class="brand" href="/">
        <img src="/assets/icon.svg" alt="Tablemill" width={24} height={24} />
        {health.data.value?.project}
      </a>
      <nav aria-label="Views">
        {VIEWS.map(({ name, label, Icon }) => (
          <a key={name} href={`/${name}`} aria-current={(segments()[0] ?? "") === name ? "page" : undefined}>
            <Icon />
            {label}
          </a>
        ))}
      </nav>
      <span class="spacer" />
      <Activity />
      <button type="button" class="button go-to" onClick={() => open("palette")}>
        <Search />
        <span class="spacer">Go to…</span>
        <kbd>Ctrl K</kbd>
      </button>
      <IconButton icon={Link} label="Copy a link to this view" onClick={copyLink} />
      <IconButton
        icon={theme.value === "dark" ? Sun : Moon}
        label={theme.value === "dark" ? "Light theme" : "Dark theme"}
        onClick={switchTheme}
      />
      <IconButton icon={Keyboard} label="Keyboard (?)" onClick={() => open("help")} />
      {dialog === "palette" && <Palette onClose={() => open(null)} />}
      {dialog === "help" && <Help onClose={() => open(null)} />}
    </header>
  );
}

function Activity() {
  if (!isConnected.value) {
    return (
      <span class="chip bad chosen" role="status">
        <Unplug />
        The server does not answer
      </span>
    );
  }
  const live = running.value;
  const queued = health.data.value?.queued.length;
  if (!live?.run) return null;
  return (
    <>
      <a class="chip busy chosen" href={links.run(live.run)}>
        <LoaderCircle class="spin" />
        Running: {count(live.done)} of {count(live.selected)} done{!!queued && `, ${count(queued)} queued`}
      </a>
      {segments()[0] !== "runs" && <CancelButton run={live.run} />}
    </>
  );
}

function Toasts() {
  return (
    <div class="toasts" aria-live="polite">
      {toasts.value.map((shown, at) => (
        <div key={at} class={shown.kind ? "toast bad" : "toast"}>
          <p class="spacer">
            <Prose text={sentence(shown.message)} />
            {shown.hint && (
              <small>
                <Prose text={sentence(shown.hint)} />
              </small>
            )}
          </p>
          {shown.link && <a href={shown.link.href}>{shown.link.text}</a>}
          <IconButton icon={X} label="Dismiss" onClick={() => dismiss(shown)} />
        </div>
      ))}
    </div>
  );
}
