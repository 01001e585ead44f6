from service.database import FileResource


class MdpRow(FileResource):
    """`info` is an `MdpInfo`."""

    __tablename__ = "mdps"
    prefix, noun = "mdp", "MDP"
