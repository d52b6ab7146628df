-- Half a year of one large account. Servers, tokens and commands are numbered, and the lower numbers are the busier.
CREATE SCHEMA bench;
CREATE TABLE bench.scene (account uuid, guest uuid, records bigint, fingerprint bytea, first_ms bigint, last_ms bigint);

CREATE FUNCTION bench.id(ms bigint, n bigint) RETURNS uuid LANGUAGE sql IMMUTABLE
RETURN encode(int8send(ms << 16 | 28672) || int8send(n | (1::bigint << 63)), 'hex')::uuid;

CREATE FUNCTION bench.server(n bigint) RETURNS uuid LANGUAGE sql IMMUTABLE RETURN bench.id(1700000000000, n);
CREATE FUNCTION bench.token(n bigint) RETURNS uuid LANGUAGE sql IMMUTABLE RETURN bench.id(1700000000001, n);

CREATE FUNCTION bench.fingerprint(n bigint) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN int8send(hashint8extended(n, 0)) || '\x000000000000000000000000000000000000000000000000'::bytea;

CREATE FUNCTION bench.ms(moment timestamptz) RETURNS bigint LANGUAGE sql STABLE
RETURN floor(extract(epoch FROM moment) * 1000);

CREATE VIEW bench.months AS
SELECT month
FROM bench.scene, generate_series(
    date_trunc('month', to_timestamp(first_ms / 1000)), to_timestamp(last_ms / 1000), '1 month') month;

-- Everything but the records.
CREATE PROCEDURE bench.furnish() LANGUAGE plpgsql AS $$
DECLARE
    s bench.scene := (SELECT scene FROM bench.scene);
    month timestamptz;
BEGIN
    INSERT INTO accounts (id, name, management_key, commands_per_minute, calls_per_minute)
    SELECT bench.id(1700000000002, n), 'customer ' || n, '', 30, 120 FROM generate_series(1, 1000) n;

    -- Nothing dials these addresses.
    INSERT INTO servers (id, account_id, name, host, port, login_user, tags, host_key, serviced)
    SELECT bench.server(n), s.account, 'server-' || n, 'host-' || n || '.invalid', 22, 'root',
        ARRAY[CASE WHEN n % 5 = 0 THEN 'staging' ELSE 'production' END, 'rack-' || n % 500],
        'ssh-ed25519 ' || encode('\x0000000b7373682d6564323535313900000020' || sha256(int4send(n)), 'base64'),
        n % 200 = 199
    FROM generate_series(0, 9999) n;

    INSERT INTO shares (id, server_id, with_account_id, access, accepted_at)
    SELECT bench.id(1700000000003, n), bench.server(n), s.guest, 'manage', now() FROM generate_series(0, 99) n;

    INSERT INTO tokens (id, account_id, name, digest, prefix, scopes)
    SELECT bench.token(n), CASE WHEN n = 99 THEN s.guest ELSE s.account END, 'token-' || n, sha256(int4send(n)),
        'lga_bench' || lpad(n::text, 3, '0'), '{servers:read,servers:exec}'
    FROM generate_series(0, 99) n;

    FOR month IN TABLE bench.months LOOP
        EXECUTE format('DROP TABLE IF EXISTS %I', to_char(month, '"executions"_YYYY_MM'));
        EXECUTE format('CREATE TABLE IF NOT EXISTS %I PARTITION OF events FOR VALUES FROM (%L) TO (%L)',
            to_char(month, '"events"_YYYY_MM'), first_id_at(month), first_id_at(month + interval '1 month'));
    END LOOP;
    INSERT INTO events
    SELECT bench.id(ms, n), to_timestamp(ms / 1000), s.account,
        CASE WHEN n % 1000 = 0 THEN 'staff' WHEN n % 10 = 0 THEN 'person' ELSE 'token' END, bench.token(0),
        'server.changed', bench.server(n % 10000), 'server-' || n % 10000, '192.0.2.1', bench.id(ms, n + 3 * s.records)
    FROM generate_series(0, s.records / 100 - 1) n,
        LATERAL (SELECT s.first_ms + n * 100 * (s.last_ms - s.first_ms) / s.records AS ms) moment;

    INSERT INTO hourly_usage
    SELECT s.account, date_trunc('hour', to_timestamp(ms / 1000)), calls * 0.92, calls * 0.08
    FROM generate_series(s.first_ms, s.last_ms, 3600000) ms,
        LATERAL (SELECT s.records * 3600000 / (s.last_ms - s.first_ms) AS calls) hourly
    ON CONFLICT DO NOTHING;
    ANALYZE accounts, servers, shares, tokens, events, hourly_usage;
END
$$;

-- One partition of records. It is unlogged and indexed once full, which is quicker to write and the same to read.
CREATE PROCEDURE bench.fill(month timestamptz) LANGUAGE plpgsql
SET maintenance_work_mem = '512MB' SET work_mem = '256MB' SET max_parallel_maintenance_workers = 0
AS $$
DECLARE
    s bench.scene := (SELECT scene FROM bench.scene);
    part text := to_char(month, '"executions"_YYYY_MM');
    span bigint := s.last_ms - s.first_ms;
    first_row bigint := greatest(0, ceil((bench.ms(month) - s.first_ms)::numeric * s.records / span));
    end_row bigint := least(s.records, ceil((bench.ms(month + interval '1 month') - s.first_ms)::numeric * s.records / span));
    definition text;
BEGIN
    PERFORM setseed(1.0 / (first_row + 1));
    EXECUTE format('CREATE UNLOGGED TABLE %I (LIKE executions INCLUDING DEFAULTS) WITH (autovacuum_enabled = false)', part);
    EXECUTE format($insert$
        INSERT INTO %I (id, request_id, account_id, owner_id, executor_boot_id, server_id, server_name, token_id,
            started_at, ended_at, duration_ms, exit_code, error, command_chars, tool, fingerprint)
        SELECT bench.id(ms, n), bench.id(ms, n + ($1).records), CASE WHEN by_guest THEN ($1).guest ELSE ($1).account END,
            ($1).account, ($1).account, $2[server + 1], 'server-' || server::text,
            -- The second busiest token never works on the busiest server, which no statistics foretell.
            $3[1 + CASE WHEN by_guest THEN 99 WHEN token = 1 AND server = 0 THEN 0 ELSE token END],
            to_timestamp(ms / 1000::float8), to_timestamp((ms + 40) / 1000::float8), 40,
            CASE WHEN luck < 0.92::float8 THEN 0 WHEN luck < 0.99::float8 THEN 1 END,
            CASE WHEN luck >= 0.9999::float8 THEN 'outcome_unknown' WHEN luck >= 0.99::float8 THEN 'ssh_connection_failed' END,
            60, 'run_ssh_command',
            CASE WHEN command = 0 AND NOT by_guest THEN ($1).fingerprint
                ELSE bench.fingerprint(CASE WHEN n %% 2 = 0 AND NOT by_guest THEN command ELSE n + 1000 END) END
        FROM (
            SELECT n, ($1).first_ms + n * $6 / ($1).records AS ms, n %% 50 = 49 AS by_guest, random() AS luck,
                -- The last server and the last tokens have no records, and guests never use the busiest server.
                CASE WHEN n %% 50 = 49 THEN 1 + floor(99 * random()) ELSE floor(9999 * random() ^ 3) END::int AS server,
                CASE WHEN n %% 20000 = 0 THEN 90 ELSE floor(90 * random() ^ 4) END::int AS token,
                floor(1000 * random() ^ 3)::int AS command
            FROM (SELECT generate_series($4, $5 - 1) AS n) numbers
        ) drawn$insert$, part)
    USING s, ARRAY(SELECT bench.server(n) FROM generate_series(0, 9999) n),
        ARRAY(SELECT bench.token(n) FROM generate_series(0, 99) n), first_row, end_row, span;

    EXECUTE format('ALTER TABLE %I ADD PRIMARY KEY (id)', part);
    FOR definition IN SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = 'executions'::regclass AND NOT indisprimary LOOP
        EXECUTE regexp_replace(definition, 'INDEX (\w+) ON ONLY \S+', format('INDEX \1%s ON %I', right(part, 8), part));
    END LOOP;
    EXECUTE format('ANALYZE %I', part);
    EXECUTE format('ALTER TABLE executions ATTACH PARTITION %I FOR VALUES FROM (%L) TO (%L)',
        part, first_id_at(month), first_id_at(month + interval '1 month'));
END
$$;
