<domainsnapshot>
  <name>{name}</name>
  <description>{description}</description>
  <memory snapshot='internal'/>
</domainsnapshot>
