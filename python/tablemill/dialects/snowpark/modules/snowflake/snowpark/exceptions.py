"""Snowpark's exception classes."""


class SnowparkClientException(Exception):
    def __init__(self, message: str, *, error_code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.error_code = error_code


class SnowparkServerException(SnowparkClientException):
    pass


class SnowparkGeneralException(SnowparkClientException):
    pass


class SnowparkSQLException(SnowparkClientException):
    """The engine refused a statement, or a handler failed."""


class SnowparkSQLInvalidIdException(SnowparkSQLException):
    """No column has that name."""


class SnowparkSQLAmbiguousJoinException(SnowparkSQLException):
    """More than one column has that name."""


class SnowparkColumnException(SnowparkClientException):
    pass


class SnowparkDataframeException(SnowparkClientException):
    pass


class SnowparkSessionException(SnowparkServerException):
    """There is no session, more than one, or a closed one."""


class SnowparkInvalidObjectNameException(SnowparkGeneralException):
    pass
