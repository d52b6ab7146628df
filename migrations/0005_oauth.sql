-- Clients that registered themselves, and cached metadata documents, whose id is their URL.
CREATE TABLE oauth_clients (
    id text PRIMARY KEY,
    name text NOT NULL,
    redirect_uris text[] NOT NULL,
    used boolean NOT NULL DEFAULT false,
    expires_at timestamptz NOT NULL
);
CREATE INDEX unused_oauth_clients ON oauth_clients (expires_at) WHERE NOT used;

-- Authorization requests that wait for a person's consent.
CREATE TABLE oauth_requests (
    digest bytea PRIMARY KEY,
    client_id text NOT NULL,
    client_name text NOT NULL,
    redirect_uri text NOT NULL,
    state text,
    challenge text NOT NULL,
    scopes text[] NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX oauth_requests_by_expiry ON oauth_requests (expires_at);

-- A consent is a row of tokens, so that one gate, one revocation and one kind of record serve every credential.
-- These are the secrets that stand for it.
CREATE TABLE oauth_credentials (
    digest bytea PRIMARY KEY,
    token_id uuid NOT NULL REFERENCES tokens ON DELETE CASCADE,
    kind text NOT NULL CHECK (kind IN ('code', 'access', 'refresh')),
    client_id text NOT NULL,
    redirect_uri text,
    challenge text,
    used_at timestamptz,
    expires_at timestamptz NOT NULL
);
CREATE INDEX oauth_credentials_by_token ON oauth_credentials (token_id);
CREATE INDEX oauth_credentials_by_expiry ON oauth_credentials (expires_at);
