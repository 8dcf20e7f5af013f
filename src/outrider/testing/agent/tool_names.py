"""The names that `--allowed-tools` takes."""

from outrider.testing.agent.failures import failed
from outrider.testing.agent.invocation import Invocation

_SUFFIX = "_tool_call"
_NAMES = """
    adopt ai_attribution apply_agent_diff ask_question await blame_by_file_path communicate_update
    computer_use connect_scm create_agent create_goal create_plan delete edit edit_pr_labels fetch
    fetch_cloud_agent_data generate_image get_agent_status get_mcp_tools get_pr_code_tour glob grep
    list_mcp_resources ls mcp mcp_auth pi_bash pi_edit pi_find pi_grep pi_ls pi_read pi_write pr_management
    read read_agent_transcript read_canvas read_lints read_mcp_resource read_todos
    record_ci_investigation_findings record_screen reflect replace_env report_bug report_bugfix_results
    search_conversations sem_search send_final_summary send_message send_to_agent send_to_user
    set_active_branch setup_vm_environment shell start_grind_execution start_grind_planning stop_agent
    switch_mode task truncated update_goal update_pr_code_tour update_todos web_fetch web_search
    write_canvas write_shell_stdin
"""
# What earlier builds take is unknown, so they refuse these.
_FIRST_SEEN = {"await": "2026.10.01", "get_mcp_tools": "2026.10.01"}


def allowed_tools(invocation: Invocation) -> set[str]:
    """Return the short names of the tools that the model is offered. An empty list offers all."""
    version = invocation.options.version
    known = [name + _SUFFIX for name in _NAMES.split() if version >= _FIRST_SEEN.get(name, "")]
    lists = invocation.args.all("--allowed-tools")
    given = [name.strip() for value in lists for name in value.split(",") if name]
    if unknown := [name for name in given if name not in known]:
        raise failed("invalid_tools", ", ".join(unknown), ", ".join(known))
    return {name.removesuffix(_SUFFIX) for name in given or known}
