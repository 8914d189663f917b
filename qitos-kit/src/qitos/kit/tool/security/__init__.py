"""A defensive, read-only review of a repository. It never runs the code that it reads."""

from qitos.kit.tool.security.toolset import SecurityAuditToolSet, security_audit_tools

__all__ = ["SecurityAuditToolSet", "security_audit_tools"]
