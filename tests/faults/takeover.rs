//! How long a dead node's jobs lie before another node takes them up, from a log that the database keeps.

use std::fmt;

use super::fleet::Outage;
use super::rig::Rig;

/// `holder` is null when a job is given up, and `is_orphan` says that its node was gone by then.
const LOG: &str = "
    create table handover (at timestamptz, job text, holder integer, is_orphan boolean);
    create index on handover (job, at);
    create function log_handover() returns trigger language plpgsql as $$ begin
        insert into handover values (clock_timestamp(), old.kind || ' ' || old.key,
            case when new.node is not null then current_setting('faults.node')::integer end,
            new.node is null and not exists (select from node where id = old.node));
        return null;
    end $$;
    create trigger handover after update on job for each row when (old.node is distinct from new.node)
        execute function log_handover()";

/// For each outage of a node that held jobs, the longest that one of them lay.
const WAITS: &str = "
    with held as (
        select holder, at as since, lead(at) over jobs as until, lead(is_orphan) over jobs as is_orphan,
               lead(at, 2) over jobs as resumed
        from handover window jobs as (partition by job order by at))
    select extract(epoch from max(resumed) - began)::float8 as wait
    from unnest($1::integer[], $2::timestamptz[]) as outage (node, began)
    join held on holder = node and is_orphan and began between since and until
    group by node, began having max(resumed) is not null order by wait";

pub async fn start_logging(rig: &Rig) {
    rig.execute(LOG).await;
}

/// In seconds, the shortest first.
pub struct Waits(pub Vec<f64>);

pub async fn after(rig: &Rig, outages: &[Outage]) -> Waits {
    let (nodes, times): (Vec<_>, Vec<_>) = outages.iter().map(|it| (it.node as i32, it.from)).unzip();
    Waits(sqlx::query_scalar(WAITS).bind(nodes).bind(times).fetch_all(&rig.db).await.unwrap())
}

impl fmt::Display for Waits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(last) = self.0.len().checked_sub(1) else { return f.write_str("none held a job") };
        let [median, p99, most] = [50, 99, 100].map(|share| self.0[(last * share).div_ceil(100)]);
        let (count, late) = (self.0.len(), self.0.iter().filter(|&&wait| wait > 10.0).count());
        write!(
            f,
            "{count} held jobs; median {median:.1} s, p99 {p99:.1} s, most {most:.1} s, {late} over 10 s"
        )
    }
}
