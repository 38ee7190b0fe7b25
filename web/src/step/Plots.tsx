import { ChartScatter, Download } from "lucide-preact";
import { path, request } from "../api/client";
import { changed } from "../api/live";
import { useLoaded } from "../api/resource";
import { Empty } from "../ui/basics";
import { Await } from "../ui/Problems";

export function Plots({ step, plots }: { step: string; plots: string[] }) {
  if (!plots.length) {
    return (
      <Empty icon={ChartScatter} title="No plots">
        What a step draws with matplotlib or in R is shown here.
      </Empty>
    );
  }
  return (
    <div class="stack padded">
      {plots.map((name) => (
        <Plot key={name} route={path`/steps/${step}/plots/${name}`} name={name} />
      ))}
    </div>
  );
}

/** Not a `blob:`, which would have this page's origin: an SVG that is opened from one could read the token. */
async function asDataUrl(route: string, signal: AbortSignal): Promise<string> {
  const reader = new FileReader();
  reader.readAsDataURL(await (await request(route, { signal })).blob());
  return new Promise((resolve) => reader.addEventListener("load", () => resolve(reader.result as string)));
}

function Plot({ route, name }: { route: string; name: string }) {
  const answer = useLoaded(route, (signal) => asDataUrl(route, signal), changed.tables);
  return (
    <Await answer={answer}>
      {(url) => (
        <figure class="framed">
          {url.startsWith("data:image/") && <img src={url} alt={name} />}
          <figcaption class="caption">
            <span class="spacer">{name}</span>
            <a href={url} download={name} class="row">
              <Download />
              Save
            </a>
          </figcaption>
        </figure>
      )}
    </Await>
  );
}
