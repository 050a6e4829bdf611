"""The binning report's parts. Each public function in summary, findings, tables and plots is one."""
