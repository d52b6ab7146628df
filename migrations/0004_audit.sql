CREATE TABLE events (
    id uuid PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    account_id uuid,
    actor_kind text NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    subject_id uuid,
    detail text NOT NULL,
    address text NOT NULL,
    request_id uuid NOT NULL
) PARTITION BY RANGE (id);
CREATE INDEX events_by_account ON events (account_id, id);
CREATE INDEX events_by_actor_kind ON events (account_id, actor_kind, id);
CREATE INDEX events_by_request ON events (request_id);

-- What waits for the sealer. The proof is a keyed hash of the id, so a row that Longarm did not write is never sealed.
CREATE TABLE unsealed (
    id uuid NOT NULL,
    part smallint NOT NULL,
    proof bytea
) WITH (vacuum_truncate = false);

-- Each seal covers some rows' digests and the seal before it, under a key that Postgres never sees.
CREATE TABLE seals (
    number bigint PRIMARY KEY,
    sealed_at timestamptz NOT NULL,
    -- Retention may drop the rows before this time, and the seals before this number.
    horizon timestamptz NOT NULL,
    first_kept bigint NOT NULL,
    ids uuid[] NOT NULL,
    parts smallint[] NOT NULL,
    digests bytea NOT NULL,
    previous bytea NOT NULL,
    mac bytea NOT NULL
);
CREATE INDEX seals_by_time ON seals (sealed_at);

-- Kept by the sealer, so that a chart reads hours and not records.
CREATE TABLE hourly_usage (
    account_id uuid NOT NULL,
    hour timestamptz NOT NULL,
    succeeded bigint NOT NULL,
    failed bigint NOT NULL,
    PRIMARY KEY (account_id, hour)
);

CREATE FUNCTION outcome_of(exit_code integer, error text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN error = 'outcome_unknown' THEN 'unknown' WHEN error IS NOT NULL THEN 'not_run'
    WHEN exit_code = 0 THEN 'succeeded' ELSE 'failed' END;

-- Only closed records are in these, so they are written when a record closes and cost a command nothing.
-- Columns after the id let a second filter pass over entries without reading their rows.
CREATE INDEX executions_by_account ON executions (account_id, id) WHERE ended_at IS NOT NULL;
CREATE INDEX executions_by_server ON executions (server_id, account_id, id, token_id) WHERE ended_at IS NOT NULL;
CREATE INDEX executions_by_token ON executions (token_id, id) WHERE ended_at IS NOT NULL;
CREATE INDEX executions_by_fingerprint ON executions (fingerprint, id, server_id, outcome_of(exit_code, error))
    WHERE ended_at IS NOT NULL;
CREATE INDEX executions_by_request ON executions (request_id) WHERE ended_at IS NOT NULL;
CREATE INDEX executions_by_outcome
    ON executions (account_id, outcome_of(exit_code, error), id, server_id, token_id, fingerprint)
    WHERE ended_at IS NOT NULL AND exit_code IS DISTINCT FROM 0;
-- Given a plain `owner_id`, Postgres takes nearly all of an owner's records for guests', and reads the whole table.
CREATE INDEX executions_by_guests
    ON executions (nullif(owner_id, account_id), id, server_id, outcome_of(exit_code, error))
    WHERE ended_at IS NOT NULL AND owner_id <> account_id;
