"""The words and names that twins are tested on. No drill has them as a key or an answer."""

# ruff: noqa: SIM905

NAMES = """
    Abel Bruno Clover Dora Edgar Fern Gus Hazel Ivy Jasper Kit Lola Milo Nora Otto Pepper Quincy Rufus Sage
    Toby Uma Vera Wally Yuri Zelda Alfie Archie Benny Blaze Bramble Chester Coco Daisy Elsa Flint Frida
    Ginger Harley Leo Mabel Monty Percy Prudence Rosie Shadow Stella Theo Willow
""".split()
# What can have a name. These and the other words are one token each to the shipped twins.
BEARERS = "dog horse cat boat ship doctor captain servant soldier cook girl boy uncle aunt king whale".split()
WORDS = (
    BEARERS
    + """
    account action address age air argument arm army attack ball bank battle beauty bed bell blood body book
    box bread breath brother business camp capital carriage cause chair chance change character chief child
    church city class coat company corn corner country court crowd danger darkness daughter death desire
    dinner distance door dress duty ear earth effect effort emperor empire enemy error evening event eye
    face fact faith family father fear fellow field figure fire floor fool foot force forest fortune frame
    friend future garden glass gold ground group habit hair hall hand hat head heart heaven history home
    honor hope hour house husband idea interest iron joy justice key knowledge labour lady land law length
    letter level light line market marriage master match matter memory message method mind minute moment
    money month morning mother mouth music nation nature news night nose number object occasion office
    officer opinion order paper party passion path peace period person picture piece place plan pleasure
    pocket point position power price pride prince process property purpose question religion result river
    road room rose school sea seat secret sense service shop side sight silence silver sister size sky smile
    society son soul source spirit state station stock store story stream street strength study subject
    summer system table tea thread town trade train tree trouble truth value view village visit voice wall
    war watch water wealth week weight wife wind window wine wish woman work world year youth
""".split()
)
