package bench

// Each function here measures one round of one ratio: the baseline first, then ours.

func (l *load) directCall() operation {
	return l.echo.direct("/", "tools/call", textResult(smallText))
}

func (l *load) directList() operation {
	return l.echo.direct("/wide", "tools/list", toolList(wideTools))
}

func (l *load) callThroughput(f *figures) {
	direct := run(l.b, 32, roundLength, l.directCall())
	ours := l.measure(f, "call_32", 32, roundLength, l.call)
	f.add("call_throughput_ratio", ours.perSecond/direct.perSecond)
	f.add("direct_calls_per_s", direct.perSecond)
	f.add("calls_per_s", ours.perSecond)
	f.add("call_32_p99_ms", ours.ms(0.99))
}

func (l *load) mcpCallThroughput(f *figures) {
	direct := run(l.b, 32, roundLength, l.directCall())
	ours := l.measure(f, "mcp_call_32", 32, roundLength, l.mcpCall)
	f.add("mcp_call_throughput_ratio", ours.perSecond/direct.perSecond)
	f.add("mcp_calls_per_s", ours.perSecond)
}

// callLatency returns the median time of our calls, in milliseconds.
func (l *load) callLatency(f *figures) float64 {
	direct := run(l.b, 1, roundLength/2, l.directCall())
	ours := l.measure(f, "call_1", 1, roundLength, l.call)
	f.add("call_p50_ratio", ours.ms(0.5)/direct.ms(0.5))
	f.add("direct_call_p50_ms", direct.ms(0.5))
	f.add("call_p50_ms", ours.ms(0.5))
	f.add("call_p99_ms", ours.ms(0.99))
	return ours.ms(0.5)
}

func (l *load) oneBotCallLatency(f *figures) {
	direct := run(l.b, 1, roundLength/2, l.directCall())
	ours := l.measure(f, "call_one_bot", 1, roundLength/2, l.callAs(l.pick(0)))
	f.add("call_one_bot_p50_ratio", ours.ms(0.5)/direct.ms(0.5))
	f.add("call_one_bot_p50_ms", ours.ms(0.5))
}

func (l *load) listLatency(f *figures) {
	direct := run(l.b, 1, roundLength/2, l.directList())
	ours := l.measure(f, "list", 1, roundLength/2, l.listTools("wide", wideTools))
	f.add("list_p50_ratio", ours.ms(0.5)/direct.ms(0.5))
	f.add("direct_list_p50_ms", direct.ms(0.5))
	f.add("list_p50_ms", ours.ms(0.5))
}

func (l *load) mcpListLatency(f *figures) {
	list := l.mcpList(l.wideToken, wideTools)
	direct := run(l.b, 1, roundLength/2, l.directList())
	ours := l.measure(f, "mcp_list", 1, roundLength/2, list)
	f.add("mcp_list_p50_ratio", ours.ms(0.5)/direct.ms(0.5))
	f.add("mcp_list_p50_ms", ours.ms(0.5))
}

func (l *load) checkThroughput(f *figures) {
	direct := run(l.b, 64, roundLength, l.health())
	ours := l.measure(f, "check", 64, roundLength, l.check)
	f.add("check_throughput_ratio", ours.perSecond/direct.perSecond)
	f.add("checks_per_s", ours.perSecond)
}
