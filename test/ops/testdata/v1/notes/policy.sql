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
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-29 16:33:50.485245+00', 'bot.created', 'admin', 'b98c9b93bcac', '', 'writer', '', '', '{}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-29 16:33:50.492889+00', 'grant.created', 'admin', 'b98c9b93bcac', '', 'writer', 'notes', '', '{"server_uid":"a8e00af3-8142-45b4-be67-679adb80dc82","kind":"GRANT_KIND_MCP","ref":"notes/*"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (3, '2026-12-29 16:33:50.498915+00', 'tool.blocked', 'admin', 'b98c9b93bcac', '', '', 'notes', '', '{"server_uid":"a8e00af3-8142-45b4-be67-679adb80dc82","ref":"notes/delete_*"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (4, '2026-12-29 16:33:50.503126+00', 'call.started', 'admin', 'b98c9b93bcac', '', 'writer', 'notes', '01a2c2a6-a3a4-774b-a6de-fe1d134ebd93', '{"server_uid":"a8e00af3-8142-45b4-be67-679adb80dc82","ref":"notes/add","tool_digest":"v1:541340b9b62d789887e63e796424d96f09008b2766e24f77279419531ba969c1","arguments_digest":"sha256:bf6253e66b2a4b812bc1ebd79fcbe2b56a73e84ed283beddc0a502c44e490a7d","arguments_size":16}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (5, '2026-12-29 16:33:50.514323+00', 'call.finished', 'admin', 'b98c9b93bcac', '', 'writer', 'notes', '01a2c2a6-a3a4-774b-a6de-fe1d134ebd93', '{"server_uid":"a8e00af3-8142-45b4-be67-679adb80dc82","ref":"notes/add","outcome":"ok","tool_digest":"v1:541340b9b62d789887e63e796424d96f09008b2766e24f77279419531ba969c1","result_digest":"sha256:9f3d98a84ea4cff65c5ac57c41f78f5e41ac8278d5d6adff0d342f0c637a5c36","result_size":59}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (6, '2026-12-29 16:33:50.451313+00', 'server.created', 'admin', 'b98c9b93bcac', '', '', 'notes', '', '{"server_uid":"a8e00af3-8142-45b4-be67-679adb80dc82"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (7, '2026-12-29 16:33:50.461914+00', 'credential.set', 'admin', 'b98c9b93bcac', '', '', 'notes', '', '{"server_uid":"a8e00af3-8142-45b4-be67-679adb80dc82"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (8, '2026-12-29 16:33:50.473436+00', 'tools.changed', 'admin', 'b98c9b93bcac', '', '', 'notes', '', '{"server_uid":"a8e00af3-8142-45b4-be67-679adb80dc82","added":["add","delete_all","drop","odd","read"]}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (9, '2026-12-29 16:33:50.475241+00', 'server.created', 'admin', 'b98c9b93bcac', '', '', 'hooks', '', '{"server_uid":"ba6d03bc-6814-4ce7-81de-a61646241c2c"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (10, '2026-12-29 16:33:50.479941+00', 'tools.changed', 'admin', 'b98c9b93bcac', '', '', 'hooks', '', '{"server_uid":"ba6d03bc-6814-4ce7-81de-a61646241c2c","added":["send"]}');
INSERT INTO public.blocks VALUES ('a8e00af3-8142-45b4-be67-679adb80dc82', 'delete_*', '');
INSERT INTO public.catalog_cursor VALUES (true, '5.dbf59dc6-ba87-4506-b58d-c6d9fff68131');
INSERT INTO public.catalog_events_seen VALUES ('f7eba5d4-3b92-43ef-b042-f151a965d620');
INSERT INTO public.catalog_events_seen VALUES ('8bbc58e6-af90-4b55-9842-42a0717265a4');
INSERT INTO public.catalog_events_seen VALUES ('f48ab67a-e43d-4489-b302-0f7d6f6e15d1');
INSERT INTO public.catalog_events_seen VALUES ('52c92ad3-8c70-4cc7-93e0-01fddeb90bd2');
INSERT INTO public.catalog_events_seen VALUES ('dbf59dc6-ba87-4506-b58d-c6d9fff68131');
INSERT INTO public.grants OVERRIDING SYSTEM VALUE VALUES (1, 'd57bb874-8d4e-4f9c-b156-ce9970319a37', 'mcp', 'notes/*', 'a8e00af3-8142-45b4-be67-679adb80dc82', NULL, '', NULL, 'admin', '', '2026-12-29 16:33:50.488276+00');
INSERT INTO public.holders VALUES ('d57bb874-8d4e-4f9c-b156-ce9970319a37', 'bot', 'writer', '', '{}', false, '', '', 1, '2026-12-29 16:33:50.483046+00', 1);
INSERT INTO public.servers VALUES ('a8e00af3-8142-45b4-be67-679adb80dc82', 'notes', false, NULL, false, '', false, 4);
INSERT INTO public.servers VALUES ('ba6d03bc-6814-4ce7-81de-a61646241c2c', 'hooks', false, NULL, false, '', false, 2);
INSERT INTO public.toolcrib_policy_migrations VALUES (1, 0, true, '2026-12-29 16:33:50.387843');
INSERT INTO public.toolcrib_policy_migrations VALUES (2, 1, true, '2026-12-29 16:33:50.391198');
INSERT INTO public.toolcrib_policy_migrations VALUES (3, 2, true, '2026-12-29 16:33:50.413358');
SELECT pg_catalog.setval('public.audit_id_seq', 10, true);
SELECT pg_catalog.setval('public.grants_id_seq', 1, true);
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
