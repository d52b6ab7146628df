CREATE TABLE users (
    id uuid PRIMARY KEY,
    email text NOT NULL UNIQUE,
    staff boolean NOT NULL DEFAULT false,
    password_hash text,
    -- Encrypted. It counts as a second factor only once a code has confirmed it.
    totp_secret bytea,
    totp_confirmed boolean NOT NULL DEFAULT false,
    totp_last_step bigint NOT NULL DEFAULT 0,
    recovery_digests bytea[] NOT NULL DEFAULT '{}',
    code_attempts integer NOT NULL DEFAULT 0,
    code_attempted_at timestamptz NOT NULL DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE identities (
    issuer text NOT NULL,
    subject text NOT NULL,
    user_id uuid NOT NULL REFERENCES users ON DELETE CASCADE,
    PRIMARY KEY (issuer, subject)
);
CREATE INDEX identities_by_user ON identities (user_id);

CREATE TABLE members (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL REFERENCES accounts ON DELETE CASCADE,
    user_id uuid NOT NULL REFERENCES users ON DELETE CASCADE,
    role text NOT NULL CHECK (role IN ('owner', 'member')),
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (account_id, user_id)
);
CREATE INDEX members_by_user ON members (user_id);

CREATE TABLE sign_ins (
    id uuid PRIMARY KEY,
    digest bytea NOT NULL UNIQUE,
    user_id uuid NOT NULL REFERENCES users ON DELETE CASCADE,
    -- The account that its pages show.
    account_id uuid,
    second_factor boolean NOT NULL DEFAULT false,
    -- Made by the operator's link for that account, and so no proof of a right to any other.
    confined boolean NOT NULL,
    -- With single sign-on, credentials may have been shown long before.
    proved_at timestamptz NOT NULL,
    address text NOT NULL,
    browser text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    last_seen_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL
);
CREATE INDEX sign_ins_by_user ON sign_ins (user_id);

-- Single-use links: invitations, password resets, sign-ins and sign-ups.
CREATE TABLE links (
    id uuid PRIMARY KEY,
    digest bytea NOT NULL UNIQUE,
    purpose text NOT NULL,
    email text,
    account_id uuid REFERENCES accounts ON DELETE CASCADE,
    role text,
    -- An invitation ends with the membership of whoever sent it.
    sent_by uuid REFERENCES members ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);
CREATE INDEX links_by_account ON links (account_id);
CREATE INDEX links_by_email ON links (email);
CREATE INDEX links_by_sender ON links (sent_by);

ALTER TABLE tokens
    ADD member_id uuid REFERENCES members ON DELETE SET NULL,
    ADD created_by text NOT NULL DEFAULT 'operator',
    -- A 'dashboard' token has no secret. It puts a member's checks of servers through the same gate as any call.
    ADD kind text NOT NULL DEFAULT 'api';
CREATE INDEX tokens_by_member ON tokens (member_id);
CREATE UNIQUE INDEX dashboard_tokens ON tokens (member_id) WHERE kind = 'dashboard';
CREATE INDEX tokens_by_prefix ON tokens (prefix);
CREATE INDEX servers_by_host ON servers (host);

CREATE FUNCTION revoke_members_tokens() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tokens SET revoked_at = now()
    WHERE member_id = OLD.id AND revoked_at IS NULL AND EXISTS (SELECT FROM accounts WHERE id = OLD.account_id);
    RETURN OLD;
END
$$;
CREATE TRIGGER revoke_tokens BEFORE DELETE ON members FOR EACH ROW EXECUTE FUNCTION revoke_members_tokens();
