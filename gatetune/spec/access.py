"""The API's documents about tokens and signing in."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Role = Literal["admin", "user", "viewer", "worker"]

TokenName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$", examples=["research"])]


class Identity(BaseModel):
    """Whose token a request came with."""

    model_config = ConfigDict(frozen=True)

    name: str
    role: Role


class TokenRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: TokenName
    role: Role = "user"


class Token(Identity):
    created_at: datetime
    revoked_at: datetime | None


class IssuedToken(Token):
    token: str = Field(repr=False, description="Shown this once: the server keeps only its hash.")


class SignIn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    token: str = Field(repr=False, max_length=1024, description="A token, or a link's secret.")


class Session(Identity):
    key: str = Field(repr=False, description="The cookie counts only with this in `X-Session-Key`.")


class SignInLink(BaseModel):
    url: str = Field(repr=False, description="Opens the dashboard, signed in. It works once.")
    expires_at: datetime
