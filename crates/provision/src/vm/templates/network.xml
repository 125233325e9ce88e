<network>
  <name>{name}</name>
  <metadata>{mark}</metadata>
  <forward mode='nat'/>
  <bridge stp='off' delay='0'/>
  <ip address='{gateway}' prefix='{prefix}'/>
</network>
