import { Send } from "lucide-preact";
import { path } from "../api/client";
import { changed } from "../api/live";
import { useApi } from "../api/resource";
import type { Deliveries as Answer, Delivery, InRun } from "../api/types";
import { links } from "../router";
import { Status } from "../ui/badges";
import { Ago, Empty, List, Prose } from "../ui/basics";
import { count, duration, moment, sentence, size } from "../ui/format";
import { Await } from "../ui/Problems";

export function Deliveries({ table }: { table: string }) {
  const answer = useApi<Answer>(path`/tables/${table}/deliveries`, changed.project);
  return (
    <Await answer={answer}>
      {({ targets, owed, tried }) =>
        targets.length + owed.length + tried.length === 0 ? (
          <Empty icon={Send} title="This table is delivered nowhere">
            Give its step an option such as{" "}
            <code>{'deliver = [{ connection = "lake", path = "daily.parquet" }]'}</code>.
          </Empty>
        ) : (
          <div class="body stack padded">
            <div class="row wrap">
              <h2>Targets</h2>
              {targets.map((target) => (
                <code key={target} class="tag idle">
                  {target}
                </code>
              ))}
            </div>
            {owed.length > 0 && (
              <>
                <h2>Still owed</h2>
                <div class="framed">
                  <List label="Owed deliveries" headings={["Target", "Since", "#Attempts", "Last error"]}>
                    {owed.map(({ id, target, since, attempts, error }) => (
                      <tr key={id}>
                        <td class="id">
                          {target.connection}:{target.path ?? target.table}
                        </td>
                        <td>
                          <Ago time={since} />
                        </td>
                        <td class="number">{count(attempts)}</td>
                        <td class="grow">{error && <Prose text={error.message} />}</td>
                      </tr>
                    ))}
                  </List>
                </div>
              </>
            )}
            {tried.length > 0 && (
              <>
                <h2>Latest deliveries</h2>
                <DeliveryList deliveries={tried} />
              </>
            )}
          </div>
        )
      }
    </Await>
  );
}

/** Those of one table, each with its run; or those of one run, each with its table. */
export function DeliveryList({ deliveries }: { deliveries: (Delivery | InRun<Delivery>)[] }) {
  const first = deliveries.some((delivery) => "run" in delivery) ? "Run" : "Table";
  return (
    <div class="framed">
      <List label="Deliveries" headings={[first, "Target", "Status", "#Rows", "#Size", "#Took"]}>
        {deliveries.map((delivery, at) => (
          <tr key={at}>
            <td>
              {"run" in delivery ? (
                <a href={links.run(delivery.run)}>{moment(delivery.started)}</a>
              ) : (
                <a href={links.table(delivery.table, { tab: "deliveries" })}>{delivery.table}</a>
              )}
            </td>
            <td class="id">{delivery.target}</td>
            <td class="grow">
              <Status status={delivery.status} />{" "}
              <span class="muted">
                <Prose text={sentence(delivery.error?.message ?? delivery.action ?? "")} />
              </span>
            </td>
            <td class="number">{delivery.rows !== null && count(delivery.rows)}</td>
            <td class="number">{delivery.bytes !== undefined && size(delivery.bytes)}</td>
            <td class="number">{duration(delivery.seconds)}</td>
          </tr>
        ))}
      </List>
    </div>
  );
}
