import { health } from "../api/live";
import { Dialog } from "../ui/Dialog";

const KEYS = {
  Anywhere: [
    ["Ctrl K", "Go to a step or a table"],
    ["G T H Q", "Graph, tables, run history, SQL"],
    ["/", "Search this view"],
    ["1 … 5", "Choose a tab"],
    ["[ ]", "Previous and next rows"],
    ["Ctrl Enter", "Run the query"],
  ],
  "In the graph": [
    ["← ↑ → ↓", "Move between steps"],
    ["+ - F", "Zoom in, out, to fit"],
    ["N", "Next step that was found"],
    ["U D", "Focus on its upstream, its downstream"],
    ["R", "Run the step"],
    ["O", "Open its table"],
    ["Esc", "Close the step, then clear the focus"],
  ],
};

export function Help({ onClose }: { onClose: () => void }) {
  return (
    <Dialog title="Keyboard" onClose={onClose}>
      <div class="stack padded">
        {Object.entries(KEYS).map(([place, keys]) => (
          <section key={place} class="keys">
            <h2>{place}</h2>
            {keys.map(([pressed = "", meaning]) => (
              <p key={pressed} class="row">
                <span class="spacer">{meaning}</span>
                {pressed.split(" ").map((key) => (key === "…" ? key : <kbd key={key}>{key}</kbd>))}
              </p>
            ))}
          </section>
        ))}
        <p class="muted">
          Tablemill {health.data.value?.version} ·{" "}
          <a href="/assets/licenses.txt" target="_blank" rel="noopener">
            Licenses of this page's libraries
          </a>
        </p>
      </div>
    </Dialog>
  );
}
