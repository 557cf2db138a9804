-- A year of finished work by the agents that are about to be measured: a task for every ten actions, and a model
-- call for every five. Indexes are made again afterwards, which is quicker than keeping them up.
set local session_replication_role = replica;
set local maintenance_work_mem = '1GB';
create temporary table indexes on commit drop as
select indexrelid::regclass::text as name, pg_get_indexdef(indexrelid) as definition from pg_index
where indrelid in ('action'::regclass, 'task'::regclass, 'spend'::regclass)
  and indexrelid not in (select conindid from pg_constraint);
do $$ begin execute (select 'drop index ' || string_agg(name, ', ') from indexes); end $$;

create temporary view past as
select n, (n + 9) / 10 as task, 'agent' || (n + 9) / 10 % :agents as agent, 'webhook:old/' || (n + 9) / 10 as place,
       clock() - interval '1 day' - interval '1 year' * (1 - n / :rows::float8) as at
from generate_series(1, :rows) as n;

insert into task (agent, place, post_to, state, audience, wakeup, created_at, updated_at)
select agent, place, place, 'converged', '"public"', 1, at, at from past where n % 10 = 0;

insert into action (actor, tool, args, risk, resources, place, task, wakeup, depth, requesters, heard, marker, lane,
                    state, verification, attempts, created_at, updated_at)
select agent, case when n % 4 = 0 then 'http.post' else 'http.get' end, jsonb_build_object('url', n),
       case when n % 4 = 0 then 'write' else 'read' end, '{}', place, task, 1, 0, '{}', '"public"',
       -- Markers are spread over the alphabet as real ones are, but come in order, which is quicker to index.
       translate(rpad(lpad(to_hex(n * 4294967295 / :rows), 8, '0'), 24, 'f'), '0123456789abcdef', '246acegikmoqsuwy'), '',
       case when n % 100 = 3 then 'failed' else 'succeeded' end, case when n % 4 = 0 then 'verified' end, 1, at, at
from past;

insert into spend (agent, scopes, for_stranger, what, at, steps, usd, input_tokens, output_tokens, settled)
select agent, array['the installation', 'agent ' || agent], false, 'default', at, 1, 0.01, 2000, 200, true
from past where n % 5 = 0;

do $$ begin execute (select string_agg(definition, '; ') from indexes); end $$;
