SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.audit_is_append_only() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP = 'DELETE' AND current_setting('toolcrib.retention', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION 'the audit trail is append-only';
END
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.applied (
    source text NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    stamp text NOT NULL
);
CREATE TABLE public.approvals (
    server_uid uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL,
    definition text NOT NULL,
    approved_by text NOT NULL,
    approved_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.audit (
    id bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    type text NOT NULL COLLATE pg_catalog."C",
    principal text NOT NULL COLLATE pg_catalog."C",
    token_id text NOT NULL COLLATE pg_catalog."C",
    user_id text NOT NULL COLLATE pg_catalog."C",
    bot_id text NOT NULL COLLATE pg_catalog."C",
    server_id text NOT NULL COLLATE pg_catalog."C",
    call_id text NOT NULL COLLATE pg_catalog."C",
    details json NOT NULL
);
ALTER TABLE public.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.blocks (
    server_uid uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    managed_by text NOT NULL
);
CREATE TABLE public.bot_tokens (
    id text NOT NULL COLLATE pg_catalog."C",
    bot_uid uuid NOT NULL,
    hash text NOT NULL,
    created_by text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    revoked_at timestamp with time zone
);
CREATE TABLE public.call_requests (
    key bytea NOT NULL,
    call_id text NOT NULL COLLATE pg_catalog."C",
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.catalog_cursor (
    singleton boolean DEFAULT true NOT NULL,
    "position" text NOT NULL,
    CONSTRAINT catalog_cursor_singleton CHECK (singleton)
);
CREATE TABLE public.catalog_events_seen (
    id uuid NOT NULL
);
CREATE TABLE public.grants (
    id bigint NOT NULL,
    holder_uid uuid NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    ref text NOT NULL COLLATE pg_catalog."C",
    server_uid uuid,
    target_uid uuid,
    condition text NOT NULL,
    expires_at timestamp with time zone,
    granted_by text NOT NULL,
    managed_by text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT grants_kind CHECK ((kind = ANY (ARRAY['mcp'::text, 'skill'::text, 'bot'::text, 'profile'::text]))),
    CONSTRAINT grants_name_a_server CHECK (((kind = 'mcp'::text) = (server_uid IS NOT NULL))),
    CONSTRAINT grants_name_a_target CHECK (((kind = ANY (ARRAY['bot'::text, 'profile'::text])) = (target_uid IS NOT NULL)))
);
ALTER TABLE public.grants ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.grants_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE VIEW public.held_grants AS
 SELECT g.holder_uid,
    g.kind,
    g.ref,
    g.server_uid,
    g.condition,
    g.expires_at,
    g.granted_by,
    g.managed_by,
    g.created_at,
    ''::text AS profile_id,
    ''::text AS profile_condition,
    COALESCE((g.expires_at <= now()), false) AS expired
   FROM public.grants g
UNION ALL
 SELECT p.holder_uid,
    g.kind,
    g.ref,
    g.server_uid,
    g.condition,
    g.expires_at,
    g.granted_by,
    g.managed_by,
    g.created_at,
    (p.ref COLLATE "default") AS profile_id,
    p.condition AS profile_condition,
    COALESCE((LEAST(g.expires_at, p.expires_at) <= now()), false) AS expired
   FROM (public.grants p
     JOIN public.grants g ON ((g.holder_uid = p.target_uid)))
  WHERE ((p.kind = 'profile'::text) AND (g.target_uid IS DISTINCT FROM p.holder_uid));
CREATE TABLE public.holders (
    uid uuid DEFAULT gen_random_uuid() NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    description text NOT NULL,
    labels jsonb NOT NULL,
    disabled boolean NOT NULL,
    managed_by text NOT NULL,
    disabled_by text NOT NULL,
    revision bigint DEFAULT 1 NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    generation bigint DEFAULT 0 NOT NULL,
    CONSTRAINT holders_kind CHECK ((kind = ANY (ARRAY['bot'::text, 'profile'::text])))
);
CREATE VIEW public.named_grants AS
 SELECT g.id,
    g.holder_uid,
    g.kind,
    g.ref,
    g.server_uid,
    g.target_uid,
    g.condition,
    g.expires_at,
    g.granted_by,
    g.managed_by,
    g.created_at,
    h.kind AS holder_kind,
    h.id AS holder_id,
    COALESCE((g.expires_at <= now()), false) AS expired
   FROM (public.grants g
     JOIN public.holders h ON ((h.uid = g.holder_uid)));
CREATE TABLE public.servers (
    uid uuid NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    review boolean NOT NULL,
    trust_set_by text,
    quarantined boolean NOT NULL,
    quarantine_reason text NOT NULL,
    removed boolean DEFAULT false NOT NULL,
    generation bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.sources (
    name text NOT NULL,
    generation bigint DEFAULT 0 NOT NULL,
    digest text DEFAULT ''::text NOT NULL,
    issued bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.toolcrib_policy_migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.toolcrib_policy_migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.toolcrib_policy_migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO public.applied VALUES ('recorded', 'block', 'files/purge', '3c1486c6-3ec3-422d-b69a-724a3ad77819');
INSERT INTO public.applied VALUES ('recorded', 'profile', 'all', '4d1fe962-1');
INSERT INTO public.applied VALUES ('recorded', 'bot', 'helper', '3fdadad5-1');
INSERT INTO public.applied VALUES ('recorded', 'grant', 'profile all: files/*', 'ae13ac67b254990f5370d8b5');
INSERT INTO public.applied VALUES ('recorded', 'grant', 'bot helper: profile:all', '00ea2a8a13d24142a1ca0617');
INSERT INTO public.applied VALUES ('recorded', 'grant', 'bot helper: skill:triage', '00ea2a8a13d24142a1ca0617');
INSERT INTO public.approvals VALUES ('3c1486c6-3ec3-422d-b69a-724a3ad77819', 'read/all', 'v1:d19db836d681a29a3ca2194fe4edf109a6aeb7b3d14bf48de11fad6dd7974005', '{"name":"read/all","inputSchema":{"type":"object"}}', 'admin', '2026-12-25 11:13:27.165006+00');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (9, '2026-12-25 11:13:27.116401+00', 'trust.changed', 'admin', 'b98c9b93bcac', '', '', 'files', '', '{"server_uid":"3c1486c6-3ec3-422d-b69a-724a3ad77819","message":"TRUST_REVIEW"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (10, '2026-12-25 11:13:27.11687+00', 'tool.blocked', 'admin', 'b98c9b93bcac', '', '', 'files', '', '{"server_uid":"3c1486c6-3ec3-422d-b69a-724a3ad77819","ref":"files/purge","reason":"config recorded"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (11, '2026-12-25 11:13:27.140235+00', 'profile.created', 'admin', 'b98c9b93bcac', '', '', '', '', '{"profile_id":"all"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (12, '2026-12-25 11:13:27.14079+00', 'bot.created', 'admin', 'b98c9b93bcac', '', 'helper', '', '', '{"message":"labels: [\"team\":\"x\"]"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (13, '2026-12-25 11:13:27.144252+00', 'grant.created', 'admin', 'b98c9b93bcac', '', '', 'files', '', '{"profile_id":"all","server_uid":"3c1486c6-3ec3-422d-b69a-724a3ad77819","kind":"GRANT_KIND_MCP","ref":"files/*","condition":"bot.labels.team == ''x''","expire_time":"2999-01-01T00:00:00Z"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (14, '2026-12-25 11:13:27.144309+00', 'grant.created', 'admin', 'b98c9b93bcac', '', 'helper', '', '', '{"kind":"GRANT_KIND_PROFILE","ref":"all"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (15, '2026-12-25 11:13:27.144319+00', 'grant.created', 'admin', 'b98c9b93bcac', '', 'helper', '', '', '{"kind":"GRANT_KIND_SKILL","ref":"triage"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (16, '2026-12-25 11:13:27.145954+00', 'config.applied', 'admin', 'b98c9b93bcac', '', '', '', '', '{"ref":"recorded","message":"generation 3, prune: true, force: false, adopt: false"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (17, '2026-12-25 11:13:27.167149+00', 'tool.approved', 'admin', 'b98c9b93bcac', '', '', 'files', '', '{"server_uid":"3c1486c6-3ec3-422d-b69a-724a3ad77819","ref":"files/read/all","tool_digest":"v1:d19db836d681a29a3ca2194fe4edf109a6aeb7b3d14bf48de11fad6dd7974005"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (18, '2026-12-25 11:13:27.173087+00', 'call.started', 'admin', 'b98c9b93bcac', 'ann', 'helper', 'files', '01a2ace7-e081-7867-8051-4080c04e1db0', '{"server_uid":"3c1486c6-3ec3-422d-b69a-724a3ad77819","ref":"files/read/all","request_id":"once","tool_digest":"v1:d19db836d681a29a3ca2194fe4edf109a6aeb7b3d14bf48de11fad6dd7974005","arguments_digest":"sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a","arguments_size":2}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (19, '2026-12-25 11:13:27.183725+00', 'token.created', 'admin', 'b98c9b93bcac', '', 'helper', '', '', '{"ref":"yma2dyt3ekotvwbf","expire_time":"2999-01-01T00:00:00Z"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (20, '2026-12-25 11:13:27.185433+00', 'call.finished', 'admin', 'b98c9b93bcac', 'ann', 'helper', 'files', '01a2ace7-e081-7867-8051-4080c04e1db0', '{"server_uid":"3c1486c6-3ec3-422d-b69a-724a3ad77819","ref":"files/read/all","request_id":"once","outcome":"ok","tool_digest":"v1:d19db836d681a29a3ca2194fe4edf109a6aeb7b3d14bf48de11fad6dd7974005","result_digest":"sha256:90e1c6b21512c4c4592a1bd600535bf4d08c24d64915d0a8f36bc4ad5605f5bf","result_size":41}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (21, '2026-12-25 11:13:27.123498+00', 'server.created', 'admin', 'b98c9b93bcac', '', '', 'files', '', '{"server_uid":"3c1486c6-3ec3-422d-b69a-724a3ad77819"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (22, '2026-12-25 11:13:27.13472+00', 'tools.changed', 'system:catalog', '', '', '', 'files', '', '{"server_uid":"3c1486c6-3ec3-422d-b69a-724a3ad77819","added":["new","purge","read/all"]}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (23, '2026-12-25 11:13:27.153814+00', 'credential.set', 'admin', 'b98c9b93bcac', 'ann', '', 'files', '', '{"server_uid":"3c1486c6-3ec3-422d-b69a-724a3ad77819"}');
INSERT INTO public.blocks VALUES ('3c1486c6-3ec3-422d-b69a-724a3ad77819', 'purge', 'recorded');
INSERT INTO public.bot_tokens VALUES ('yma2dyt3ekotvwbf', '3fdadad5-5e48-462b-befd-2e56369fa7da', 'bdd041d819cb4a8aa7cce2b7d6e27ada72d6120cbe99630c0ed41c7671ee050c', 'admin', '2026-12-25 11:13:27.181686+00', '2999-01-01 00:00:00+00', NULL);
INSERT INTO public.call_requests VALUES ('\x6b5a71f466ccffe1eb99855a0b1bc749255af7ecbf4e4aecffdcb11cf1800681', '01a2ace7-e081-7867-8051-4080c04e1db0', '2026-12-25 11:13:27.172753+00');
INSERT INTO public.catalog_cursor VALUES (true, '3.a0c8abda-cc36-4b6f-9519-ed18ef61ba0b');
INSERT INTO public.catalog_events_seen VALUES ('752c4ad6-6dd8-4484-b7af-8fb3658d7625');
INSERT INTO public.catalog_events_seen VALUES ('295cc3a8-433b-4949-8eae-9e355ec668c2');
INSERT INTO public.catalog_events_seen VALUES ('a0c8abda-cc36-4b6f-9519-ed18ef61ba0b');
INSERT INTO public.grants OVERRIDING SYSTEM VALUE VALUES (4, '4d1fe962-0620-4ff7-b611-8bad73b36f41', 'mcp', 'files/*', '3c1486c6-3ec3-422d-b69a-724a3ad77819', NULL, 'bot.labels.team == ''x''', '2999-01-01 00:00:00+00', 'admin', 'recorded', '2026-12-25 11:13:27.137494+00');
INSERT INTO public.grants OVERRIDING SYSTEM VALUE VALUES (5, '3fdadad5-5e48-462b-befd-2e56369fa7da', 'profile', 'all', NULL, '4d1fe962-0620-4ff7-b611-8bad73b36f41', '', NULL, 'admin', 'recorded', '2026-12-25 11:13:27.137494+00');
INSERT INTO public.grants OVERRIDING SYSTEM VALUE VALUES (6, '3fdadad5-5e48-462b-befd-2e56369fa7da', 'skill', 'triage', NULL, NULL, '', NULL, 'admin', 'recorded', '2026-12-25 11:13:27.137494+00');
INSERT INTO public.holders VALUES ('4d1fe962-0620-4ff7-b611-8bad73b36f41', 'profile', 'all', '', '{}', false, 'recorded', 'recorded', 1, '2026-12-25 11:13:27.137494+00', 1);
INSERT INTO public.holders VALUES ('3fdadad5-5e48-462b-befd-2e56369fa7da', 'bot', 'helper', '', '{"team": "x"}', false, 'recorded', 'recorded', 1, '2026-12-25 11:13:27.137494+00', 1);
INSERT INTO public.servers VALUES ('3c1486c6-3ec3-422d-b69a-724a3ad77819', 'files', true, 'recorded', false, '', false, 5);
INSERT INTO public.sources VALUES ('recorded', 3, '9a4a0e5f2ad9f9046ac874779feeccd4', 0);
INSERT INTO public.toolcrib_policy_migrations VALUES (1, 0, true, '2026-12-25 11:13:26.99579');
INSERT INTO public.toolcrib_policy_migrations VALUES (2, 1, true, '2026-12-25 11:13:27.000371');
INSERT INTO public.toolcrib_policy_migrations VALUES (3, 2, true, '2026-12-25 11:13:27.026207');
SELECT pg_catalog.setval('public.audit_id_seq', 23, true);
SELECT pg_catalog.setval('public.grants_id_seq', 6, true);
SELECT pg_catalog.setval('public.toolcrib_policy_migrations_id_seq', 3, true);
ALTER TABLE ONLY public.applied
    ADD CONSTRAINT applied_pkey PRIMARY KEY (source, kind, name);
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (server_uid, name);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY ("time", id);
ALTER TABLE ONLY public.blocks
    ADD CONSTRAINT blocks_pkey PRIMARY KEY (server_uid, name);
ALTER TABLE ONLY public.bot_tokens
    ADD CONSTRAINT bot_tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.call_requests
    ADD CONSTRAINT call_requests_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.catalog_cursor
    ADD CONSTRAINT catalog_cursor_pkey PRIMARY KEY (singleton);
ALTER TABLE ONLY public.catalog_events_seen
    ADD CONSTRAINT catalog_events_seen_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_unique UNIQUE NULLS NOT DISTINCT (holder_uid, kind, ref, server_uid);
ALTER TABLE ONLY public.holders
    ADD CONSTRAINT holders_id_unique UNIQUE (kind, id);
ALTER TABLE ONLY public.holders
    ADD CONSTRAINT holders_pkey PRIMARY KEY (uid);
ALTER TABLE ONLY public.servers
    ADD CONSTRAINT servers_pkey PRIMARY KEY (uid);
ALTER TABLE ONLY public.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.toolcrib_policy_migrations
    ADD CONSTRAINT toolcrib_policy_migrations_pkey PRIMARY KEY (id);
CREATE INDEX audit_by_bot ON public.audit USING btree (bot_id, "time") WHERE (bot_id <> ''::text);
CREATE INDEX audit_by_call ON public.audit USING btree (call_id) WHERE (call_id <> ''::text);
CREATE INDEX audit_by_principal ON public.audit USING btree (principal, "time");
CREATE INDEX audit_by_server ON public.audit USING btree (server_id, "time") WHERE (server_id <> ''::text);
CREATE INDEX audit_by_token ON public.audit USING btree (token_id, "time") WHERE (token_id <> ''::text);
CREATE INDEX audit_by_type ON public.audit USING btree (type, "time") WHERE (type <> ALL (ARRAY['call.started'::text, 'call.finished'::text]));
CREATE INDEX audit_by_user ON public.audit USING btree (user_id, "time") WHERE (user_id <> ''::text);
CREATE INDEX bot_tokens_by_bot ON public.bot_tokens USING btree (bot_uid);
CREATE INDEX call_requests_by_age ON public.call_requests USING btree (created_at);
CREATE INDEX grants_by_expiry ON public.grants USING btree (holder_uid, expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX grants_by_ref ON public.grants USING btree (ref);
CREATE INDEX grants_by_server ON public.grants USING btree (server_uid) WHERE (server_uid IS NOT NULL);
CREATE INDEX grants_by_source ON public.grants USING btree (managed_by) WHERE (managed_by <> ''::text);
CREATE INDEX grants_by_target ON public.grants USING btree (target_uid) WHERE (target_uid IS NOT NULL);
CREATE INDEX servers_by_id ON public.servers USING btree (id) WHERE (NOT removed);
CREATE TRIGGER audit_is_append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON public.audit FOR EACH STATEMENT EXECUTE FUNCTION public.audit_is_append_only();
ALTER TABLE ONLY public.applied
    ADD CONSTRAINT applied_source FOREIGN KEY (source) REFERENCES public.sources(name);
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_server FOREIGN KEY (server_uid) REFERENCES public.servers(uid);
ALTER TABLE ONLY public.blocks
    ADD CONSTRAINT blocks_server FOREIGN KEY (server_uid) REFERENCES public.servers(uid);
ALTER TABLE ONLY public.bot_tokens
    ADD CONSTRAINT bot_tokens_bot FOREIGN KEY (bot_uid) REFERENCES public.holders(uid) ON DELETE CASCADE;
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_holder FOREIGN KEY (holder_uid) REFERENCES public.holders(uid);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_server FOREIGN KEY (server_uid) REFERENCES public.servers(uid);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_target FOREIGN KEY (target_uid) REFERENCES public.holders(uid);
