from gitea_agent.admin import deliveries, repositories, servers, tasks  # noqa: F401
