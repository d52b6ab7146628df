-- The caller's own name for a command. Seals do not cover it.
ALTER TABLE executions ADD label text;

-- A command that must not run twice, from its record's start to its close. If every process that knew of it dies, this is
-- how a repeat is still recognised. A record that closes as unknown leaves a row in `jobs`.
CREATE TABLE waits (
    account_id uuid NOT NULL,
    server_id uuid NOT NULL,
    executor_boot_id uuid NOT NULL,
    id uuid NOT NULL,
    token_id uuid NOT NULL,
    -- Stands for the call's JSON-RPC id, by which its client may cancel it.
    mcp_id integer,
    -- As in `jobs`.
    digest bytea NOT NULL,
    process text,
    PRIMARY KEY (account_id, server_id, executor_boot_id, id)
) WITH (vacuum_truncate = false);

-- The last time that each token cancelled a call with this id.
CREATE TABLE cancellations (
    token_id uuid NOT NULL,
    mcp_id integer NOT NULL,
    at timestamptz NOT NULL,
    PRIMARY KEY (token_id, mcp_id)
);

ALTER TABLE jobs
    -- From this time on, its result is owed only to calls that had already arrived.
    ADD delivered_at timestamptz,
    -- Its call answers later, and until then no call of the same token may start the same command there.
    ADD claimed boolean NOT NULL DEFAULT false,
    -- The tokens that have been told that its outcome is unknown.
    ADD loss_reported_to uuid[] NOT NULL DEFAULT '{}',
    -- When Longarm next asks the server after a background job.
    ADD next_look_at timestamptz;
CREATE UNIQUE INDEX claimed_jobs ON jobs (token_id, server_id, digest) WHERE claimed AND undelivered_at IS NOT NULL;

-- A request reads as expired while its token has no right to its servers. Before any change that could bring that right
-- back, such requests are expired for good. The argument is the column that names the account concerned.
CREATE FUNCTION end_lapsed_approvals() RETURNS trigger
LANGUAGE plpgsql
AS $$
DECLARE
    account uuid := to_jsonb(OLD) ->> TG_ARGV[0];
BEGIN
    UPDATE approval_decisions d SET expires_at = now()
    FROM approvals a
    WHERE (a.id, a.owner_id) = (d.id, d.owner_id) AND account IN (a.account_id, a.owner_id)
        AND a.expires_at > now() AND a.used_at IS NULL AND a.state = 'expired';
    RETURN coalesce(NEW, OLD);
END
$$;
CREATE TRIGGER lapsed_approvals BEFORE UPDATE OF stopped, suspended ON accounts
    FOR EACH ROW WHEN (OLD.stopped OR OLD.suspended) EXECUTE FUNCTION end_lapsed_approvals('id');
CREATE TRIGGER lapsed_approvals BEFORE UPDATE OF access, accepted_at ON shares
    FOR EACH ROW EXECUTE FUNCTION end_lapsed_approvals('with_account_id');
CREATE TRIGGER lapsed_approvals BEFORE UPDATE OF serviced, host, port, host_key, offered_key ON servers
    FOR EACH ROW WHEN (OLD.serviced OR OLD.host_key IS NOT NULL OR (OLD.host, OLD.port) <> (NEW.host, NEW.port))
    EXECUTE FUNCTION end_lapsed_approvals('account_id');
CREATE TRIGGER lapsed_approvals_at_removal BEFORE DELETE ON servers
    FOR EACH ROW WHEN (OLD.serviced) EXECUTE FUNCTION end_lapsed_approvals('account_id');
