CREATE TABLE accounts (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    external_id text UNIQUE,
    key_generation integer NOT NULL DEFAULT 1,
    management_key text NOT NULL,
    commands_per_minute integer NOT NULL,
    calls_per_minute integer NOT NULL,
    suspended boolean NOT NULL DEFAULT false,
    -- The customer's own switch, apart from the operator's suspension.
    stopped boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE servers (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL REFERENCES accounts ON DELETE CASCADE,
    name text NOT NULL,
    host text NOT NULL,
    port integer NOT NULL,
    login_user text NOT NULL,
    tags text[] NOT NULL,
    host_key text,
    serviced boolean NOT NULL,
    external_id text,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (account_id, external_id)
);
CREATE INDEX servers_by_name ON servers (account_id, lower(name), id);
CREATE INDEX serviced_by_host_key ON servers (account_id, host_key) WHERE serviced;
CREATE INDEX serviced_by_address ON servers (account_id, host, port) WHERE serviced;

CREATE TABLE shares (
    id uuid PRIMARY KEY,
    server_id uuid NOT NULL REFERENCES servers ON DELETE CASCADE,
    with_account_id uuid NOT NULL REFERENCES accounts ON DELETE CASCADE,
    access text NOT NULL CHECK (access IN ('manage', 'view')),
    -- The receiving account's own tags for the server.
    tags text[] NOT NULL DEFAULT '{}',
    accepted_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (with_account_id, server_id)
);
CREATE INDEX shares_by_server ON shares (server_id);

CREATE TABLE tokens (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL REFERENCES accounts ON DELETE CASCADE,
    name text NOT NULL,
    digest bytea NOT NULL UNIQUE,
    prefix text NOT NULL,
    scopes text[] NOT NULL,
    -- NULL means all the account's servers.
    server_ids uuid[],
    expires_at timestamptz,
    revoked_at timestamptz,
    last_used_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX tokens_by_account ON tokens (account_id, id);

CREATE VIEW live_tokens AS
SELECT t.id, t.account_id, t.digest, t.scopes, t.server_ids, t.last_used_at, a.commands_per_minute, a.calls_per_minute
FROM tokens t
JOIN accounts a ON a.id = t.account_id
WHERE t.revoked_at IS NULL AND (t.expires_at IS NULL OR t.expires_at > now())
    AND NOT a.suspended AND NOT a.stopped;

-- Every server that an account sees, and why it may not act on it, if so. All authorization reads this view.
CREATE VIEW visible_servers AS
SELECT v.account_id, v.id, v.owner_id, v.name, v.host, v.port, v.login_user, v.tags, v.host_key, owner.key_generation,
    CASE
        -- Another record for the same machine carries the mark too. A serviced server is never dialled and may have
        -- no pin, so a later record with its address counts as the same machine.
        WHEN v.serviced
            OR EXISTS (SELECT FROM servers twin
                       WHERE twin.serviced AND twin.account_id = v.owner_id AND twin.host_key = v.host_key)
            OR EXISTS (SELECT FROM servers twin
                       WHERE twin.serviced AND twin.account_id = v.owner_id
                           AND twin.host = v.host AND twin.port = v.port AND twin.id < v.id)
            THEN 'serviced'
        WHEN v.access = 'view' THEN 'shared_to_view'
        WHEN owner.suspended OR owner.stopped THEN 'owner_stopped'
    END AS view_only
FROM (
    SELECT account_id, id, account_id AS owner_id, name, host, port, login_user, tags, host_key, serviced,
        'manage' AS access
    FROM servers
    UNION ALL
    SELECT sh.with_account_id, s.id, s.account_id, s.name, s.host, s.port, s.login_user, sh.tags, s.host_key,
        s.serviced, sh.access
    FROM shares sh
    JOIN servers s ON s.id = sh.server_id
    WHERE sh.accepted_at IS NOT NULL
) v
JOIN accounts owner ON owner.id = v.owner_id;

-- The servers that a token may act on at this moment.
CREATE VIEW permitted_servers AS
SELECT t.id AS token_id, s.*
FROM live_tokens t
JOIN visible_servers s ON s.account_id = t.account_id
WHERE s.view_only IS NULL AND (t.server_ids IS NULL OR s.id = ANY (t.server_ids));

-- Ids are UUIDv7, which sort by time: the id is the paging key and the partition key at once.
-- There are no foreign keys, because a record outlives its server, token and account.
CREATE TABLE executions (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL,
    token_id uuid NOT NULL,
    server_id uuid NOT NULL,
    owner_id uuid NOT NULL,
    executor_boot_id uuid NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz,
    duration_ms bigint,
    exit_code integer,
    command_chars integer NOT NULL,
    timed_out boolean NOT NULL DEFAULT false,
    tool text NOT NULL,
    server_name text NOT NULL,
    fingerprint bytea NOT NULL,
    error text
) PARTITION BY RANGE (id);
CREATE INDEX open_executions ON executions (executor_boot_id, id) WHERE ended_at IS NULL;

-- The lowest UUIDv7 of a moment.
CREATE FUNCTION first_id_at(moment timestamptz) RETURNS uuid
LANGUAGE sql IMMUTABLE STRICT
RETURN rpad(lpad(to_hex(greatest(0, floor(extract(epoch FROM moment) * 1000))::bigint), 12, '0'), 32, '0')::uuid;

-- Makes the monthly partitions around today, and drops those wholly before the horizon.
CREATE FUNCTION tend_partitions(parent text, horizon timestamptz) RETURNS void
LANGUAGE plpgsql
SET timezone = 'UTC'
-- Waiting longer for a lock would queue every command behind this.
SET lock_timeout = '1s'
AS $$
DECLARE
    this_month timestamptz := date_trunc('month', now());
    month timestamptz;
    part text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('longarm partitions'));
    FOR month IN SELECT generate_series(date_trunc('month', now() - interval '1 day'), this_month + interval '2 months', '1 month') LOOP
        part := parent || to_char(month, '_YYYY_MM');
        IF to_regclass(part) IS NULL THEN
            EXECUTE format('CREATE TABLE %I (LIKE %I INCLUDING ALL)', part, parent);
            EXECUTE format('ALTER TABLE %I ATTACH PARTITION %I FOR VALUES FROM (%L) TO (%L)',
                parent, part, first_id_at(month), first_id_at(month + interval '1 month'));
        END IF;
    END LOOP;
    FOR part IN
        SELECT inhrelid::regclass::text FROM pg_inherits
        WHERE inhparent = parent::regclass
            AND to_date(right(inhrelid::regclass::text, 7), 'YYYY_MM') + interval '1 month' <= horizon
    LOOP
        EXECUTE format('DROP TABLE %s', part);
    END LOOP;
END
$$;
