from masklight_cli.main import main

main(prog_name="masklight")
