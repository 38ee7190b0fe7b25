//! The SQL that places a batch's rows among each key's versions, for SCD2.
//!
//! All that is known of a key is a list of *events* in the order of their timestamps: its stored versions, its
//! [sightings](super::sightings) and its new rows. An event opens a version if its values differ from those of
//! the event before it, or if the key was closed in between. So the versions depend on the events alone, and not
//! on the batches in which they came.
//!
//! | Event | Day | Values | Version |
//! |---|---|---|---|
//! | stored | 1 | free | from 1 to 3 |
//! | new | 3 | pro | from 3 to 5 |
//! | sighting | 5 | (those of day 1) | from 5 on |

/// The columns of the table `events` that [`versions`] reads.
///
/// | Column | Holds |
/// |---|---|
/// | `kind` | `stored`, `sighting` or `new` |
/// | `source` | the number of the row that has its values; null for a sighting |
/// | `key_id`, `value_id` | numbers that are equal for equal keys, and for equal values of one key |
/// | `stamp` | its `timestamp`, if any |
/// | `dated` | `stamp` as a validity, if timestamps date the versions |
/// | `since`, `until` | the validity of a stored version |
pub(super) const EVENT_COLUMNS: &str = "kind, source, key_id, value_id, stamp, dated, since, until";

/// A query for each event, with `opens` and, if that is true, its version's `valid_from` and `valid_to`.
/// A sighting gets the `source` of the version that it saw. `is_known` tells of a new row that its timestamp was
/// stored or sighted before. `now` is the start of the run, as a validity.
pub(super) fn versions(now: &str) -> String {
    let stages = [
        ("stored", STORED.to_owned()),
        ("ordered", ORDERED.to_owned()),
        ("covered", COVERED.to_owned()),
        ("placed", PLACED.to_owned()),
        ("started", started(now)),
        ("numbered", NUMBERED.to_owned()),
    ];
    let stages = stages.map(|(name, query)| format!("{name} as ({query})"));
    format!("with {} {ENDED}", stages.join(", "))
}

/// `closed_at` is set where a version ended because its key was missing, and not because another began.
/// `sort_stamp` keeps a version without a timestamp in its place.
const STORED: &str = "
    select *, row_number() over history as ordinal,
        max(stamp) over history as sort_stamp,
        case when lead(source) over history is null or lead(since) over history > until
            or lead(value_id) over history = value_id then until end as closed_at
    from events where kind = 'stored'
    window history as (partition by key_id order by since nulls first, until nulls last, stamp nulls first, source
        rows unbounded preceding)";

/// Of events with one timestamp the new row is the last, and it takes the place of a sighting.
/// A new row without a timestamp comes after all others.
const ORDERED: &str = "
    select *, row_number() over (partition by key_id
        order by kind = 'new' and stamp is null, sort_stamp nulls first, kind = 'new', ordinal nulls last) as place
    from (
        select *, bool_or(kind != 'new') over (partition by key_id, stamp) as is_known
        from (from stored union all by name select *, stamp as sort_stamp from events where kind != 'stored')
        qualify kind != 'sighting' or not bool_or(kind = 'new') over (partition by key_id, stamp))";

/// `cover` is the stored version at or before an event.
const COVERED: &str = "
    select *,
        last_value(case when kind = 'stored' then struct_pack(source, value_id, since, closed_at) end ignore nulls)
            over (partition by key_id order by place) as cover,
        min(since) over (partition by key_id order by place desc) as next_since,
        max(place) over (partition by key_id) as last_place,
        arg_max(kind, place) over (partition by key_id) = 'new' as has_latest
    from ordered";

/// `returns` is true for the events after a key was closed. Only a batch that has the key's latest event can
/// make the key current again.
const PLACED: &str = "
    select * replace (coalesce(source, cover.source) as source, coalesce(value_id, cover.value_id) as value_id),
        cover.closed_at is not null and bool_or(kind = 'new' and (place = last_place
            or coalesce(dated > cover.closed_at, false) and not is_known and (has_latest or next_since is not null)))
            over (partition by key_id, cover.source order by place) as returns
    from covered where kind != 'sighting' or cover.source is not null";

/// A version starts at its timestamp, but never outside the room that the stored versions around it leave.
fn started(now: &str) -> String {
    format!(
        "select *,
            case when not returns then cover.closed_at end as ends,
            case when kind = 'stored' then since
                when returns then greatest(cover.closed_at,
                    least(case when dated > cover.closed_at then dated else {now} end, next_since))
                else greatest(cover.since, least(coalesce(dated, {now}), cover.closed_at, next_since))
            end as valid_from,
            lag(value_id) over timeline is distinct from value_id
                or lag(case when not returns then cover.closed_at end) over timeline is not null
                    and (kind = 'stored' or returns) as opens
        from placed window timeline as (partition by key_id order by place)"
    )
}

const NUMBERED: &str = "
    select *, count(*) filter (opens) over (partition by key_id order by place) as version_number from started";

const ENDED: &str = "
    select kind, source, key_id, stamp, since, until, is_known, opens, valid_from,
        least(max(ends) over (partition by key_id, version_number),
            lead(valid_from) over (partition by key_id, opens order by place)) as valid_to
    from numbered";
